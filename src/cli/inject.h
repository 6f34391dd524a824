/* Makes the programs that this process executes load the library and find the daemon. */
#pragma once

#include "common/runtime.h"

/* Sets LD_PRELOAD and COTENANT_RUNTIME_DIR, and starts a daemon if none answers. */
bool inject_library(void);
