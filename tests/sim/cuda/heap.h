/* Memory that the driver maps for the program: allocations, packed into blocks of whole pages. */
#pragma once

#include "context.h"
#include "space.h"

#define POOL_GROWTH (32 * MIB)

struct heap {
    CUdevice device;
    CUcontext context; /* NULL for a pool's, which keeps its empty blocks until it is trimmed */
    CUmemoryPool pool;
    unsigned char access[MAX_GPUS + 1];
    uint64_t reserved, reserved_high;
    LIST_HEAD(, heap_block) blocks;
};

struct allocation {
    struct range range; /* with the size that was asked for */
    uint64_t id;
    struct heap *heap;
    struct heap_block *block;
    uint64_t padded_size;
    bool sync_memops;
    bool leaving;   /* freed in a stream: only queued work can still reach it */
    unsigned opens; /* if it came by a legacy IPC handle */
    struct belonging belonging;
};

struct heap *heap_new(CUdevice device, CUcontext context);

/* An allocation in a context's heap goes with the context. */
CUresult heap_allocate(struct heap *heap, uint64_t size, struct allocation **allocation);

/* Maps somebody else's memory, of which a part becomes the allocation. */
CUresult heap_adopt(struct heap *heap, struct backing *backing, struct range part,
                    struct allocation **allocation);
void heap_free(struct allocation *allocation);

/* Gives back empty blocks for as long as `keep` bytes stay. */
void heap_trim(struct heap *heap, uint64_t keep);

/* The allocation around an address, or NULL. One that is leaving is not found. */
struct allocation *heap_find(uint64_t address);
