#include "preload/memory/slab.h"

/* Slabs of the class that may or may not fit are tried, but only so many. */
#define TRIES 8

static unsigned slots_for(uint64_t size)
{
    return (unsigned)(round_up(size, SLOT_BYTES) / SLOT_BYTES);
}

static int class_of(unsigned run)
{
    return 31 - __builtin_clz(run);
}

static void file(struct slab *slab)
{
    slab->longest_run = slots_longest_run(&slab->slots);
    if (slab->longest_run > 0)
        LIST_INSERT_HEAD(&slab->heap->slabs[class_of(slab->longest_run)], slab, link);
}

static void mark(struct slab *slab, unsigned first, uint64_t size, bool used)
{
    if (slab->longest_run > 0)
        LIST_REMOVE(slab, link);
    slots_mark(&slab->slots, first, slots_for(size), used);
    file(slab);
}

struct slab *slab_find(struct heap *heap, uint64_t size)
{
    unsigned count = slots_for(size);
    for (int rank = class_of(count); rank < HEAP_SLAB_CLASSES; rank++) {
        struct slab *slab = LIST_FIRST(&heap->slabs[rank]);
        for (int tries = 0; slab && tries < TRIES; tries++, slab = LIST_NEXT(slab, link))
            if (slab->longest_run >= count)
                return slab;
    }
    return NULL;
}

struct slab *slab_create(struct heap *heap, struct mapping *mapping)
{
    struct slab *slab = calloc(1, sizeof(*slab));
    if (slab) {
        slab->heap = heap;
        slab->mapping = mapping;
        file(slab);
    }
    return slab;
}

CUdeviceptr slab_take(struct slab *slab, uint64_t size)
{
    unsigned first = slots_find(&slab->slots, slots_for(size));
    mark(slab, first, size, true);
    return slab->mapping->span.start + (uint64_t)first * SLOT_BYTES;
}

void slab_give(struct slab *slab, CUdeviceptr address, uint64_t size)
{
    mark(slab, (unsigned)((address - slab->mapping->span.start) / SLOT_BYTES), size, false);
    if (slab->longest_run < SLOT_COUNT)
        return;
    LIST_REMOVE(slab, link);
    block_destroy(slab->mapping->block);
    free(slab);
}
