# The parts of the library that need no driver.
set(preload ${PROJECT_SOURCE_DIR}/src/preload)
add_library(preload_parts STATIC ${preload}/memory/slots.c ${preload}/memory/span.c)
add_unit_tests(preload_parts)
