#include "graph_memory.h"

#include "device.h"
#include "entry.h"
#include "heap.h"
#include "stream.h"

struct piece {
    struct range range;
    struct heap *heap; /* for its device and rights; it has no blocks */
    unsigned refs;     /* by nodes, and one while it is allocated */
    bool allocated;
    LIST_ENTRY(piece) link;
};

struct node_work {
    struct work work;
    struct piece *piece;
};

static struct range_map by_address;
static LIST_HEAD(, piece) pieces;
static uint64_t reserved[MAX_GPUS], reserved_high[MAX_GPUS];

const struct range *graph_memory_find(CUdeviceptr address)
{
    return range_find(&by_address, address, 1);
}

static void unmap(const struct piece *piece)
{
    struct mapping *mapping = space_find(piece->range.start, 1);
    if (mapping) {
        reserved[piece->heap->device] -= piece->range.size;
        space_unmap(mapping);
    }
}

static void release(struct piece *piece)
{
    if (--piece->refs)
        return;
    unmap(piece);
    space_free(piece->range.start, piece->range.size);
    range_remove(&by_address, &piece->range);
    LIST_REMOVE(piece, link);
    free(piece->heap);
    free(piece);
}

static void set_allocated(struct piece *piece, bool allocated)
{
    if (piece->allocated == allocated)
        return;
    piece->allocated = allocated;
    if (allocated)
        piece->refs++;
    else
        release(piece);
}

static struct piece *piece_of(const struct work *work)
{
    return ((const struct node_work *)work)->piece;
}

static void drop(struct work *work)
{
    release(piece_of(work));
}

static CUresult map(struct work *work, CUcontext context)
{
    (void)context;
    const struct piece *piece = piece_of(work);
    if (space_find(piece->range.start, 1))
        return CUDA_SUCCESS;
    CUdevice device = piece->heap->device;
    struct backing *backing;
    TRY(backing_new(device, piece->range.size, &backing));
    CUresult result = space_map(piece->range.start, backing, piece->heap);
    backing_release(backing);
    TRY(result);
    reserved[device] += piece->range.size;
    reserved_high[device] = max_u64(reserved_high[device], reserved[device]);
    return CUDA_SUCCESS;
}

static struct work *work_for(struct piece *piece, CUgraphNodeType type)
{
    struct node_work *node = work_new(sizeof(*node), type, NULL);
    node->work.drop = drop;
    node->piece = piece;
    piece->refs++;
    return &node->work;
}

CUresult graph_memory_allocation(CUdevice device, size_t size, CUdeviceptr *address,
                                 struct work **work)
{
    REQUIRE(size);
    TRY(device_check(device));
    REQUIRE_OR(size <= machine_capacity(device_gpu(device)), CUDA_ERROR_OUT_OF_MEMORY);
    struct range range = {.size = round_up(size, PAGE_BYTES)};
    TRY(space_reserve(range.size, 0, 0, &range.start));
    struct piece *piece = NEW(struct piece);
    piece->range = range;
    piece->heap = heap_new(device, NULL);
    range_insert(&by_address, &piece->range);
    LIST_INSERT_HEAD(&pieces, piece, link);
    *work = work_for(piece, CU_GRAPH_NODE_TYPE_MEM_ALLOC);
    (*work)->prepare = map;
    *address = range.start;
    return CUDA_SUCCESS;
}

CUresult graph_memory_release(CUdeviceptr address, struct work **work)
{
    struct piece *piece = range_find(&by_address, address, 1);
    REQUIRE(piece && piece->range.start == address);
    *work = work_for(piece, CU_GRAPH_NODE_TYPE_MEM_FREE);
    return CUDA_SUCCESS;
}

CUresult graph_memory_launch(const struct set *works, bool frees_first)
{
    for (size_t i = 0; i < works->count && !frees_first; i++) {
        const struct work *work = works->items[i];
        REQUIRE(work->type != CU_GRAPH_NODE_TYPE_MEM_ALLOC || !piece_of(work)->allocated);
    }
    for (size_t i = 0; i < works->count; i++) {
        const struct work *work = works->items[i];
        if (work->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC || work->type == CU_GRAPH_NODE_TYPE_MEM_FREE)
            set_allocated(piece_of(work), work->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC);
    }
    return CUDA_SUCCESS;
}

CUresult graph_memory_free(CUdeviceptr address, CUstream stream)
{
    struct work *work;
    TRY(graph_memory_release(address, &work));
    if (stream && stream->capture)
        return stream_submit(stream, work);
    bool allocated = piece_of(work)->allocated;
    set_allocated(piece_of(work), false);
    if (stream && allocated)
        return stream_submit(stream, work);
    work_release(work);
    return allocated ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

API cuDeviceGraphMemTrim(CUdevice device)
{
    ENTER(ENTRY_PLAIN);
    TRY(device_check(device));
    /* A queued launch may still need a piece that counts as freed. */
    if (context_check_alive(context_current()) == CUDA_SUCCESS && queue_is_busy(context_current()))
        return CUDA_SUCCESS;
    const struct piece *piece;
    LIST_FOREACH (piece, &pieces, link)
        if (piece->heap->device == device && !piece->allocated)
            unmap(piece);
    return CUDA_SUCCESS;
}

API cuDeviceGetGraphMemAttribute(CUdevice device, CUgraphMem_attribute attribute, void *value)
{
    ENTER(ENTRY_PLAIN);
    TRY(device_check(device));
    REQUIRE(attribute <= CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH);
    bool high = attribute == CU_GRAPH_MEM_ATTR_USED_MEM_HIGH ||
                attribute == CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH;
    return GIVE((cuuint64_t *)value, high ? reserved_high[device] : reserved[device]);
}
