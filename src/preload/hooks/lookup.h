/* Look-ups by name, through dlsym, that must end at our wrappers. */
#pragma once

#include "preload/loader.h"

/* For dlsym.S: the function that answers this look-up, made from `caller`. */
loader_lookup *lookup_choose(void *handle, const char *name, const void *caller);
