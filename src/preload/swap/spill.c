#include "preload/swap/spill.h"

#include "common/clock.h"
#include "preload/memory/extent.h"
#include "preload/memory/mapping.h"
#include "preload/room/orders.h"
#include "preload/room/room.h"
#include "preload/swap/out.h"
#include "preload/swap/store.h"

/* Copies the extent into new memory, through an address of its own. */
static CUresult fill(CUmemGenericAllocationHandle handle, const struct extent *extent,
                     CUstream stream)
{
    CUdeviceptr address;
    CUresult result = DRIVER(cuMemAddressReserve)(&address, extent->size, 0, 0, 0);
    if (result)
        return result;
    if (!(result = DRIVER(cuMemMap)(address, extent->size, 0, handle, 0))) {
        result = mapping_apply_access(mapping_writable(extent->block), address, extent->size);
        if (!result)
            result = DRIVER(cuMemcpyAsync)(address, extent_address(extent), extent->size, stream);
        if (!result)
            result = DRIVER(cuStreamSynchronize)(stream);
        DRIVER(cuMemUnmap)(address, extent->size);
    }
    DRIVER(cuMemAddressFree)(address, extent->size);
    return result;
}

/* The old memory goes only once the new shows in its place. */
static CUresult exchange(struct extent *extent, CUmemGenericAllocationHandle *handle)
{
    CUmemGenericAllocationHandle old = extent->handle;
    extent_unmap(extent);
    extent->handle = *handle;
    CUresult result = extent_map(extent);
    if (result == CUDA_SUCCESS) {
        *handle = old;
        return result;
    }
    /* The gate may not open over a hole, and this only takes back what was just let go. */
    extent->handle = old;
    while (extent_map(extent) == CUDA_ERROR_OUT_OF_MEMORY && !room_exiting)
        clock_sleep(10 * MILLISECOND);
    return result;
}

static CUresult relocate(struct extent *extent, enum place place)
{
    struct context *context;
    CUmemGenericAllocationHandle handle;
    CUresult result = context_for_copies(extent->block->gpu, &context);
    if (result || (result = mapping_for_copies(extent->block)) ||
        (result = extent_make_handle(extent, place, &handle)))
        return result;
    if (!(result = fill(handle, extent, context->stream)) && !(result = exchange(extent, &handle)))
        extent->place = place;
    DRIVER(cuMemRelease)(handle);
    return result;
}

CUresult spill_promote(struct extent *extent)
{
    int gpu = extent->block->gpu;
    int64_t size = (int64_t)extent->size;
    if (!room_take_for_spilled(gpu, extent->size))
        return CUDA_ERROR_NOT_READY;
    CUresult result = relocate(extent, RESIDENT);
    if (result) {
        room_note((struct room_change){.gpu = gpu, .resident = -size, .spilled = size});
        room_give_back(gpu, UINT64_MAX);
    } else {
        room_note((struct room_change){.gpu = gpu, .copied_in = extent->size});
    }
    return result;
}

CUresult spill_demote(struct extent *extent)
{
    swap_drop_copy(extent);
    CUresult result = extent->size <= store_allowance(UINT64_MAX) ? relocate(extent, SPILLED)
                                                                  : CUDA_ERROR_OUT_OF_MEMORY;
    int64_t size = (int64_t)extent->size;
    if (result == CUDA_SUCCESS)
        room_note((struct room_change){.gpu = extent->block->gpu,
                                       .resident = -size,
                                       .spilled = size,
                                       .copied_out = extent->size});
    return result;
}

static int hottest_first(const void *left, const void *right)
{
    uint64_t a = (*(struct extent *const *)left)->heat.rank;
    uint64_t b = (*(struct extent *const *)right)->heat.rank;
    return (a < b) - (a > b);
}

bool spill_plan(enum place place, struct plan *plan)
{
    if (!plan_all(place, plan))
        return false;
    qsort(plan->extents, plan->count, sizeof(void *), hottest_first);
    return true;
}

CUresult spill_recall(void)
{
    struct plan plan;
    if (!spill_plan(SPILLED, &plan))
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = CUDA_SUCCESS;
    for (size_t i = 0; !result && i < plan.count && !room_exiting; i++)
        if ((result = spill_promote(plan.extents[i])) == CUDA_ERROR_NOT_READY)
            result = CUDA_SUCCESS;
    plan_free(&plan);
    return result;
}

bool spill_make_way(int gpu, uint64_t bytes)
{
    struct plan plan;
    if (!spill_plan(RESIDENT, &plan))
        return false;
    uint64_t moved = 0;
    for (size_t i = plan.count; i-- > 0 && moved < bytes && !room_exiting;) {
        struct extent *extent = plan.extents[i];
        if (extent->block->gpu != gpu)
            continue;
        if (spill_demote(extent) != CUDA_SUCCESS)
            break;
        moved += extent->size;
    }
    plan_free(&plan);
    return moved > 0;
}
