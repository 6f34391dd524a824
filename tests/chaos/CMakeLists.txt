add_driver_program(chaos_tenant tenant.c)
