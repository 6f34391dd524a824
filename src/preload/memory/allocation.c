#include "preload/memory/allocation.h"

#include "preload/device.h"
#include "preload/memory/mapping.h"
#include "preload/memory/slab.h"

static struct span_map allocations;
static struct allocation *freed;

static CUresult create_mapped(struct context *context, uint64_t size, struct need *need,
                              struct mapping **mapping)
{
    CUmemAllocationProp properties = device_extent_properties(context->gpu);
    uint64_t card = devices[context->gpu].total;
    if (size > card) /* and so the rounding cannot wrap */
        return CUDA_ERROR_OUT_OF_MEMORY;
    size = round_up(size, PAGE_BYTES);
    struct block *block;
    CUresult result = block_create(&properties, size, scale_extent(card), need, &block);
    if (result)
        return result;
    if ((result = mapping_create_own(block, context->peers, mapping)))
        block_destroy(block);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) { /* the driver's page tables need memory too */
        need->bytes = size;
        need->refused = true;
    }
    return result;
}

static CUresult place(struct allocation *allocation, struct need *need)
{
    struct context *context = allocation->context;
    uint64_t size = allocation->span.size;
    bool small = size <= SLAB_LARGEST;
    struct slab *slab = small ? slab_find(context, size) : NULL;
    if (!slab) {
        CUresult result = create_mapped(context, size, need, &allocation->mapping);
        if (result)
            return result;
        if (small && !(slab = slab_create(context, allocation->mapping))) {
            block_destroy(allocation->mapping->block);
            return CUDA_ERROR_OUT_OF_MEMORY;
        }
    }
    allocation->slab = slab;
    if (slab)
        allocation->mapping = slab->mapping;
    allocation->span.start = slab ? slab_take(slab, size) : allocation->mapping->span.start;
    return CUDA_SUCCESS;
}

static void destroy(struct allocation *allocation)
{
    if (allocation->slab)
        slab_give(allocation->slab, allocation->span.start, allocation->span.size);
    else
        block_destroy(allocation->mapping->block);
    LIST_REMOVE(allocation, link);
    free(allocation);
}

CUresult allocation_create(struct context *context, uint64_t size, struct need *need,
                           CUdeviceptr *address)
{
    struct allocation *allocation = malloc(sizeof(*allocation));
    if (!allocation)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *allocation = (struct allocation){.span.size = size, .context = context, .id = block_next_id()};
    CUresult result = place(allocation, need);
    if (result) {
        free(allocation);
        return result;
    }
    LIST_INSERT_HEAD(&context->allocations, allocation, link);
    if (!span_insert(&allocations, &allocation->span)) {
        destroy(allocation);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *address = allocation->span.start;
    return CUDA_SUCCESS;
}

struct allocation *allocation_at(CUdeviceptr address)
{
    return span_at(&allocations, address);
}

void allocation_free(struct allocation *allocation)
{
    span_remove(&allocations, &allocation->span);
    allocation->freed = true;
    allocation->next_freed = freed;
    freed = allocation;
}

struct allocation *allocation_take_freed(void)
{
    struct allocation *chain = freed;
    freed = NULL;
    return chain;
}

void allocation_destroy_chain(struct allocation *chain)
{
    for (struct allocation *next; chain; chain = next) {
        next = chain->next_freed;
        destroy(chain);
    }
}

void allocation_destroy_all(struct context *context)
{
    for (struct allocation **link = &freed; *link;) {
        if ((*link)->context == context)
            *link = (*link)->next_freed;
        else
            link = &(*link)->next_freed;
    }
    for (struct allocation *allocation = LIST_FIRST(&context->allocations), *next; allocation;
         allocation = next) {
        next = LIST_NEXT(allocation, link);
        if (!allocation->freed)
            span_remove(&allocations, &allocation->span);
        destroy(allocation);
    }
}

CUresult allocation_set_peer(struct context *context, int gpu, bool open)
{
    if (gpu == context->gpu)
        return CUDA_SUCCESS;
    CUmemAccess_flags flags =
        open ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_NONE;
    context->peers = open ? context->peers | 1U << gpu : context->peers & ~(1U << gpu);
    struct allocation *allocation;
    LIST_FOREACH (allocation, &context->allocations, link) {
        CUresult result = allocation->mapping->access[gpu] == flags
                              ? CUDA_SUCCESS
                              : mapping_set_access(allocation->mapping, gpu, flags);
        if (result)
            return result;
    }
    return CUDA_SUCCESS;
}
