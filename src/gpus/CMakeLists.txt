add_library(gpus STATIC condition.c gpus.c)
target_link_libraries(gpus PUBLIC jansson nvidia_headers PRIVATE common ${CMAKE_DL_LIBS})
