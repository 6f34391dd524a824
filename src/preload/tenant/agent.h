/* The thread that carries out the daemon's orders, brings memory back and keeps the link up. */
#pragma once

#include "preload/driver.h"

bool agent_start(void);

/* For the exit: returns once the agent is out of the driver, which is about to shut down. */
void agent_rest(void);

/* Makes a block of several extents one, on the caller's thread. The caller holds no lock. */
CUresult agent_merge(CUmemGenericAllocationHandle handle);
