add_library(gpus STATIC gpus.c)
target_link_libraries(gpus PUBLIC jansson PRIVATE common nvidia_headers ${CMAKE_DL_LIBS})
