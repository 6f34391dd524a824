add_driver_program(workload workload.c)
add_driver_program(races races.c)
