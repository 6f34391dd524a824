/* Look-ups by name, through dlsym, that must end at our wrappers. */
#pragma once

#include "preload/loader.h"

/* For dlsym.S: the function that answers a look-up of this name. */
loader_lookup *lookup_choose(const char *name);
