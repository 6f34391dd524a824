/* Copies. Every kind becomes a three-dimensional one, which crosses the link a page at a time. */
#pragma once

#include "queue.h"

CUresult copy_work(CUcontext context, const CUDA_MEMCPY3D *request, struct work **work);

/* The check of a copy's or a memset's device range that is made when the call is. */
bool copy_may_use(CUcontext context, uint64_t address, uint64_t size, unsigned use);
