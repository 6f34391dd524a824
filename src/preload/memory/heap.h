/* The allocations of one owner: a context, or a stream-ordered pool. */
#pragma once

#include "common/base.h"

#include <sys/queue.h>

/* Slabs are sorted by the power of two of their longest free run. */
#define HEAP_SLAB_CLASSES 13

struct heap {
    int gpu;
    void *context; /* the driver's handle of the owner; the other is NULL */
    void *pool;
    _Atomic uint32_t peers; /* a bit for each other GPU that may reach the allocations */
    uint64_t used;          /* as the program asked, and has not freed */
    uint64_t held;          /* with rounding, and with what is freed but not yet destroyed */
    LIST_HEAD(, allocation) allocations;
    LIST_HEAD(, slab) slabs[HEAP_SLAB_CLASSES];
};
