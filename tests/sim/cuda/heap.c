#include "heap.h"

#include "entry.h"

#define ALIGNMENT 512
#define LARGEST_PACKED MIB

struct heap_block {
    struct range range;
    struct range_supply free;
    unsigned allocations;
    LIST_ENTRY(heap_block) link;
};

static struct range_map allocations;

struct heap *heap_new(CUdevice device, CUcontext context)
{
    struct heap *heap = NEW(struct heap);
    heap->device = device;
    heap->context = context;
    heap->access[device] = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    return heap;
}

static CUresult add_block(struct heap *heap, struct backing *backing, struct heap_block **block)
{
    uint64_t address;
    TRY(space_reserve(backing->size, 0, 0, &address));
    CUresult result = space_map(address, backing, heap);
    if (result != CUDA_SUCCESS) {
        space_free(address, backing->size);
        return result;
    }
    *block = NEW(struct heap_block);
    (*block)->range = (struct range){address, backing->size};
    LIST_INSERT_HEAD(&heap->blocks, *block, link);
    heap->reserved += backing->size;
    heap->reserved_high = max_u64(heap->reserved_high, heap->reserved);
    return CUDA_SUCCESS;
}

static void remove_block(struct heap *heap, struct heap_block *block)
{
    space_unmap(space_find(block->range.start, 1));
    space_free(block->range.start, block->range.size);
    heap->reserved -= block->range.size;
    range_clear(&block->free);
    LIST_REMOVE(block, link);
    free(block);
}

static void destroy(void *allocation)
{
    heap_free(allocation);
}

static struct allocation *record(struct heap *heap, struct heap_block *block, struct range range,
                                 uint64_t padded_size)
{
    struct allocation *allocation = NEW(struct allocation);
    allocation->range = range;
    allocation->id = entry_next_id();
    allocation->heap = heap;
    allocation->block = block;
    allocation->padded_size = padded_size;
    block->allocations++;
    range_insert(&allocations, &allocation->range);
    context_own(heap->context, &allocation->belonging, allocation, destroy);
    return allocation;
}

CUresult heap_allocate(struct heap *heap, uint64_t size, struct allocation **allocation)
{
    REQUIRE_OR(size <= space_size(), CUDA_ERROR_OUT_OF_MEMORY);
    bool packed = size <= LARGEST_PACKED || !heap->context;
    uint64_t padded = round_up(size, packed ? ALIGNMENT : PAGE_BYTES), address = 0;
    struct heap_block *block = packed ? LIST_FIRST(&heap->blocks) : NULL;
    while (block && !range_take(&block->free, padded, ALIGNMENT, 0, &address))
        block = LIST_NEXT(block, link);
    if (!block) {
        struct backing *backing;
        if (!heap->pool || backing_new(heap->device, round_up(size, POOL_GROWTH), &backing))
            TRY(backing_new(heap->device, round_up(size, PAGE_BYTES), &backing));
        CUresult result = add_block(heap, backing, &block);
        backing_release(backing);
        TRY(result);
        address = block->range.start;
        if (padded < block->range.size)
            range_give(&block->free, address + padded, block->range.size - padded);
    }
    *allocation = record(heap, block, (struct range){address, size}, padded);
    return CUDA_SUCCESS;
}

CUresult heap_adopt(struct heap *heap, struct backing *backing, struct range part,
                    struct allocation **allocation)
{
    struct heap_block *block;
    TRY(add_block(heap, backing, &block));
    part.start += block->range.start;
    *allocation = record(heap, block, part, part.size);
    return CUDA_SUCCESS;
}

void heap_free(struct allocation *allocation)
{
    struct heap_block *block = allocation->block;
    range_give(&block->free, allocation->range.start, allocation->padded_size);
    if (--block->allocations == 0 && allocation->heap->context)
        remove_block(allocation->heap, block);
    range_remove(&allocations, &allocation->range);
    context_disown(&allocation->belonging);
    free(allocation);
}

void heap_trim(struct heap *heap, uint64_t keep)
{
    for (struct heap_block *block = LIST_FIRST(&heap->blocks), *next; block; block = next) {
        next = LIST_NEXT(block, link);
        if (!block->allocations && heap->reserved - block->range.size >= keep)
            remove_block(heap, block);
    }
}

struct allocation *heap_find(uint64_t address)
{
    struct allocation *allocation = range_find(&allocations, address, 1);
    return allocation && !allocation->leaving ? allocation : NULL;
}
