/*
 * Memory of allocation nodes. It has its address from the start, and its pages from the first
 * launch until a trim, or until it is freed and no graph has the node any more.
 */
#pragma once

#include "queue.h"

/* The work of an allocation node, and of a free node. */
CUresult graph_memory_allocation(CUdevice device, size_t size, CUdeviceptr *address,
                                 struct work **work);
CUresult graph_memory_release(CUdeviceptr address, struct work **work);

/* Notes what a launch of these works allocates and frees. */
CUresult graph_memory_launch(const struct set *works, bool frees_first);

/* The range around an address, or NULL. */
const struct range *graph_memory_find(CUdeviceptr address);

/* Frees at once, or in a stream, or in a capture. */
CUresult graph_memory_free(CUdeviceptr address, CUstream stream);
