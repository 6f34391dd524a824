add_driver_program(workload workload.c)
add_driver_program(races races.c)
add_driver_program(compute_load compute_load.c)
add_driver_program(paced paced.c)
add_driver_program(hooked hooked.c)

add_library(mock_directory MODULE mock_directory.c)
set_target_properties(mock_directory PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_executable(wire_lengths wire_lengths.c)
set_target_properties(wire_lengths PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
