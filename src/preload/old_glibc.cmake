# Lets the library load with glibc 2.17, as in an old container, whatever glibc builds it.
#
# Until 2.34 these functions lived in libpthread and libdl. Linking to empty stand-ins of those two
# records the old file and the old version, and every later glibc honours both.

if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set(old_versions "GLIBC_2.17 { global: *; };")
else()
  set(old_versions "GLIBC_2.2.5 { global: *; };")
endif()

function(link_stand_in target name soversion)
  set(base ${CMAKE_CURRENT_BINARY_DIR}/stand-ins/${name})
  list(TRANSFORM ARGN REPLACE "(.+)" "void \\1(void) {}" OUTPUT_VARIABLE functions)
  list(JOIN functions "\n" source)
  file(CONFIGURE OUTPUT ${base}.c CONTENT "${source}\n")
  file(CONFIGURE OUTPUT ${base}.map CONTENT "${old_versions}\n")
  add_library(old_${name} SHARED ${base}.c)
  set_target_properties(old_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${soversion}
                        C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${base})
  target_link_options(old_${name} PRIVATE -nostdlib LINKER:--version-script=${base}.map)
  set_target_properties(old_${name} PROPERTIES LINK_DEPENDS ${base}.map)
  target_link_libraries(${target} PRIVATE old_${name})
endfunction()

function(link_for_old_glibc target)
  link_stand_in(${target} dl 2 dladdr dlclose dlerror dlopen dlvsym)
  link_stand_in(${target} pthread 0
    pthread_attr_getstack pthread_create pthread_detach pthread_getattr_np pthread_join
    pthread_mutex_timedlock pthread_mutex_trylock pthread_once
    pthread_rwlock_rdlock pthread_rwlock_tryrdlock pthread_rwlock_unlock pthread_rwlock_wrlock
    pthread_sigmask)
endfunction()
