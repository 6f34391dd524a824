add_driver_program(workload workload.c)
