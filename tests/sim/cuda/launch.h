/* Kernel launches: the arguments are copied at the call, and the twin runs on a stream's worker. */
#pragma once

#include "queue.h"

/* Only the dimensions of `shape` count. */
CUresult launch_work(CUfunction function, const CUlaunchConfig *shape, void **params, void **extra,
                     struct work **work);
