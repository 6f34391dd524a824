#include "space.h"

#include "context.h"
#include "device.h"
#include "entry.h"
#include "heap.h"
#include "host.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

/* ThreadSanitizer leaves a program little address space. */
#ifdef __SANITIZE_THREAD__
#define LARGEST_WINDOW (128 * GIB)
#else
#define LARGEST_WINDOW (4096 * GIB)
#endif

/*
 * A range that was unmapped while running work may have had a pointer into it. Blank pages stand
 * there, so the work cannot crash, and any of them that becomes resident shows that it was used.
 */
struct hole {
    struct range range;
    struct reach *reach;
    LIST_ENTRY(hole) link;
};

static struct range window;
static struct range_supply unreserved;
static struct range_map mappings;
static LIST_HEAD(, reach) running;
static LIST_HEAD(, hole) holes;

/* Raised whenever an access may have become illegal. */
static _Atomic uint64_t epoch;

static void *blank(void *address, uint64_t size, int protection)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0);
    void *mapped = mmap(address, size, protection, flags, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    madvise(mapped, size, MADV_DONTDUMP);
    return mapped;
}

bool space_init(void)
{
    for (uint64_t size = LARGEST_WINDOW; size >= GIB; size /= 2) {
        void *both = blank(NULL, 2 * size + PAGE_BYTES, PROT_NONE);
        if (!both)
            continue;
        window = (struct range){round_up((uintptr_t)both, PAGE_BYTES), size};
        range_give(&unreserved, window.start, window.size);
        return true;
    }
    return false;
}

uint64_t space_size(void)
{
    return window.size;
}

bool space_contains(uint64_t address)
{
    return range_covers(&window, address, 1);
}

static char *view_of(uint64_t address)
{
    return (char *)(space_contains(address) ? address + window.size : address);
}

CUresult space_reserve(uint64_t size, uint64_t alignment, uint64_t wish, uint64_t *address)
{
    alignment = max_u64(alignment, PAGE_BYTES);
    bool taken =
        (space_contains(wish) && range_take(&unreserved, size, alignment, wish, address)) ||
        range_take(&unreserved, size, alignment, 0, address);
    return taken ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

void space_free(uint64_t address, uint64_t size)
{
    range_give(&unreserved, address, size);
}

static void fault(CUcontext context, uint64_t address)
{
    if (!context->fault && getenv("COTENANT_SIM_VERBOSE"))
        fprintf(stderr, "simulated driver: illegal access at %#llx\n", (unsigned long long)address);
    context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
}

static void inspect(const struct hole *hole)
{
    unsigned char resident[PAGE_BYTES / 4096];
    uint64_t count = PAGE_BYTES / (uint64_t)getpagesize();
    for (uint64_t at = hole->range.start; at < range_end(&hole->range); at += PAGE_BYTES)
        if (mincore(view_of(at), PAGE_BYTES, resident) == 0 && memchr(resident, 1, count))
            fault(hole->reach->context, at);
}

/* Settles the holes of work that has ended, or those in a range that is being mapped again. */
static void close_holes(const struct reach *ended, const struct range *mapped)
{
    for (struct hole *hole = LIST_FIRST(&holes), *next; hole; hole = next) {
        next = LIST_NEXT(hole, link);
        if (hole->reach != ended && !(mapped && range_overlaps(&hole->range, mapped)))
            continue;
        inspect(hole);
        LIST_REMOVE(hole, link);
        free(hole);
    }
}

CUresult space_map(uint64_t address, struct backing *backing, const struct heap *heap)
{
    struct range range = {address, backing->size};
    close_holes(NULL, &range);
    REQUIRE_OR(backing_alias(backing, view_of(address)), CUDA_ERROR_OPERATING_SYSTEM);
    struct mapping *mapping = NEW(struct mapping);
    *mapping = (struct mapping){.range = range, .backing = backing, .heap = heap};
    backing->refs++;
    range_insert(&mappings, &mapping->range);
    return CUDA_SUCCESS;
}

void space_unmap(struct mapping *mapping)
{
    space_set_access(mapping, (unsigned char[MAX_GPUS + 1]){0});
    must(blank(view_of(mapping->range.start), mapping->range.size, PROT_READ | PROT_WRITE));
    struct reach *reach;
    LIST_FOREACH (reach, &running, link) {
        if (reach->lowest >= range_end(&mapping->range) || reach->highest <= mapping->range.start)
            continue;
        struct hole *hole = NEW(struct hole);
        *hole = (struct hole){.range = mapping->range, .reach = reach};
        LIST_INSERT_HEAD(&holes, hole, link);
    }
    range_remove(&mappings, &mapping->range);
    backing_release(mapping->backing);
    free(mapping);
}

struct mapping *space_find(uint64_t address, uint64_t size)
{
    return range_find(&mappings, address, size);
}

void space_set_access(struct mapping *mapping, const unsigned char access[MAX_GPUS + 1])
{
    void *address = (void *)mapping->range.start;
    if (access[DEVICE_HOST] && !mapping->access[DEVICE_HOST]) {
        backing_touch(mapping->backing, view_of(mapping->range.start), 0, mapping->range.size,
                      false);
        backing_alias(mapping->backing, address);
    } else if (!access[DEVICE_HOST] && mapping->access[DEVICE_HOST]) {
        must(blank(address, mapping->range.size, PROT_NONE));
    }
    memcpy(mapping->access, access, sizeof(mapping->access));
    epoch++;
}

static bool mapping_allows(const struct mapping *mapping, CUcontext context, unsigned use)
{
    CUdevice home = mapping->backing->device;
    if (device_is_lost(home))
        return false;
    const unsigned char *access = mapping->heap ? mapping->heap->access : mapping->access;
    unsigned rights = access[context->device];
    if (use & SPACE_COPY)
        rights |= access[home];
    if (mapping->heap && mapping->heap->context && context->peers & 1U << home)
        return true;
    return use & SPACE_WRITE ? rights == CU_MEM_ACCESS_FLAGS_PROT_READWRITE : rights != 0;
}

bool space_allows(CUcontext context, uint64_t address, uint64_t size, unsigned use)
{
    if (!space_contains(address)) {
        const struct host_region *region = host_find(address);
        return region && range_covers(&region->range, address, size);
    }
    if (!range_covers(&window, address, size))
        return false;
    for (uint64_t at = address; at < address + size;) {
        const struct mapping *mapping = space_find(at, 1);
        if (!mapping || !mapping_allows(mapping, context, use))
            return false;
        at = range_end(&mapping->range);
    }
    return true;
}

void space_begin(struct reach *reach, CUcontext context)
{
    *reach = (struct reach){.context = context, .lowest = UINT64_MAX};
    LIST_INSERT_HEAD(&running, reach, link);
}

void space_end(struct reach *reach)
{
    close_holes(reach, NULL);
    LIST_REMOVE(reach, link);
}

/* A spinning kernel asks again and again; without this it would starve other threads of the lock.
 */
static bool is_recent(const struct reach *reach, uint64_t address, uint64_t size, unsigned use)
{
    for (size_t i = 0; reach->epoch == epoch && i < COUNT_OF(reach->recent); i++)
        if (reach->recent[i].use == use && range_covers(&reach->recent[i].range, address, size))
            return true;
    return false;
}

static void grant(struct reach *reach, uint64_t address, uint64_t size, unsigned use)
{
    if (reach->epoch != epoch)
        memset(reach->recent, 0, sizeof(reach->recent));
    reach->epoch = epoch;
    unsigned slot = reach->next++ % COUNT_OF(reach->recent);
    reach->recent[slot].range = (struct range){address, size};
    reach->recent[slot].use = use;
    if (!space_contains(address))
        return;

    reach->lowest = min_u64(reach->lowest, address);
    reach->highest = max_u64(reach->highest, address + size);
    struct mapping *mapping;
    for (uint64_t at = address, end; at < address + size && (mapping = space_find(at, 1));
         at = end) {
        end = min_u64(range_end(&mapping->range), address + size);
        backing_touch(mapping->backing, view_of(mapping->range.start), at - mapping->range.start,
                      end - at, use & SPACE_OVERWRITE);
    }
}

void *space_reach(struct reach *reach, uint64_t address, uint64_t size, unsigned use)
{
    if (size && !is_recent(reach, address, size, use)) {
        pthread_mutex_lock(&entry_lock);
        if (space_allows(reach->context, address, size, use))
            grant(reach, address, size, use);
        else
            fault(reach->context, address);
        pthread_mutex_unlock(&entry_lock);
    }
    return context_fault(reach->context) || entry_exiting() ? NULL : view_of(address);
}
