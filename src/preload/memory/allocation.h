/* What cuMemAlloc returns: a block of its own, or a part of a slab. */
#pragma once

#include "preload/memory/block.h"
#include "preload/memory/context.h"

struct allocation {
    struct span span; /* as large as was asked for */
    struct context *context;
    struct mapping *mapping;
    struct slab *slab;
    uint64_t id;
    bool sync_memops;
    LIST_ENTRY(allocation) link; /* in its context, until it is destroyed */

    /* Freed by the program, and waiting for the work that may still use it. */
    bool freed;
    struct allocation *next_freed;
};

CUresult allocation_create(struct context *context, uint64_t size, struct need *need,
                           CUdeviceptr *address);

/* The live allocation that holds the address, or NULL. */
struct allocation *allocation_at(CUdeviceptr address);

/* From now on the program does not know it. Its memory stays until allocation_destroy. */
void allocation_free(struct allocation *allocation);

/* Hands over all that are freed, chained by `next_freed`. */
struct allocation *allocation_take_freed(void);
void allocation_destroy_chain(struct allocation *freed);

/* For a context that is gone. */
void allocation_destroy_all(struct context *context);

/* Opens the allocations of a context, present and future, to another GPU, or closes them. */
CUresult allocation_set_peer(struct context *context, int gpu, bool open);
