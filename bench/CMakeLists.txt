add_library(bench_measure STATIC measure.c)
target_link_libraries(bench_measure PUBLIC driver_support sim_cuda)

foreach(name bare calls link)
  add_driver_program(bench_${name} ${name}.c)
  target_link_libraries(bench_${name} PRIVATE bench_measure)
endforeach()
