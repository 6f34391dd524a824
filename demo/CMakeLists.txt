# With no rpath, the program loads whichever libcuda.so.1 the machine has.
add_executable(demo_job job.c)
target_link_libraries(demo_job PRIVATE sim_cuda nvidia_headers)
set_target_properties(demo_job PROPERTIES OUTPUT_NAME demo-job
                                          RUNTIME_OUTPUT_DIRECTORY ${LIB_DIR}/cotenant)

configure_file(demo.sh ${BIN_DIR}/cotenant-demo COPYONLY)
