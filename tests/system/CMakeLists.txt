if(NOT TARGET sim_cuda)
  return()
endif()

add_driver_program(workload workload.c)
