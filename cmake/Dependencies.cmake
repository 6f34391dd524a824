# Imported targets: nvidia_headers, libevent, jansson, cmocka.

find_path(CUDA_HEADER_DIR cuda.h HINTS /usr/local/cuda/include REQUIRED)
find_path(NVML_HEADER_DIR nvml.h HINTS ${PROJECT_SOURCE_DIR}/build/nvidia/include REQUIRED)
add_library(nvidia_headers INTERFACE)
target_include_directories(nvidia_headers SYSTEM INTERFACE ${CUDA_HEADER_DIR} ${NVML_HEADER_DIR})

# Static archives come first, so that the programs run on a machine with nothing installed.
function(import_library target)
  find_library(${target}_FILE NAMES ${ARGN} REQUIRED)
  add_library(${target} INTERFACE)
  target_link_libraries(${target} INTERFACE ${${target}_FILE})
endfunction()

import_library(libevent libevent_core.a event_core)
import_library(jansson libjansson.a jansson)
import_library(cmocka cmocka)
