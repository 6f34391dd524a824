set(cli ${PROJECT_SOURCE_DIR}/src/cli)
add_library(page_parts STATIC ${cli}/profile/host.c)
target_link_libraries(page_parts PUBLIC common jansson)
add_unit_tests(page_parts)
