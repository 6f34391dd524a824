# Linked into the preloaded library too, so it may use libc alone.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(common STATIC ${sources})
