/* Memsets. Even one without a stream may return before it is done, unless on host memory. */
#pragma once

#include "queue.h"

CUresult fill_work(CUcontext context, const CUDA_MEMSET_NODE_PARAMS *request, struct work **work);
