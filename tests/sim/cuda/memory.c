/* cuMemAlloc, and sharing its memory by legacy IPC handles. */
#include "device.h"
#include "entry.h"
#include "graph_memory.h"
#include "heap.h"
#include "host.h"
#include "pool.h"
#include "queue.h"

#include <unistd.h>

#define PITCH_ALIGNMENT 512

API cuMemGetInfo_v2(size_t *free_bytes, size_t *total)
{
    ENTER(ENTRY_CONTEXT);
    unsigned gpu = device_gpu(context_current()->device);
    GIVE_IF_WANTED(free_bytes, machine_capacity(gpu) - machine_used(gpu));
    GIVE_IF_WANTED(total, machine_capacity(gpu));
    return CUDA_SUCCESS;
}

static CUresult allocate(CUdeviceptr *address, size_t size)
{
    REQUIRE(address && size);
    struct allocation *allocation;
    TRY(heap_allocate(context_current()->heap, size, &allocation));
    return GIVE(address, allocation->range.start);
}

DEFINE(cuMemAlloc_v2, ENTRY_CONTEXT | ENTRY_UNSAFE, (CUdeviceptr * address, size_t size),
       allocate(address, size))

API cuMemAllocPitch_v2(CUdeviceptr *address, size_t *pitch, size_t width, size_t height,
                       unsigned element)
{
    ENTER(ENTRY_CONTEXT | ENTRY_UNSAFE);
    REQUIRE(pitch && (element == 4 || element == 8 || element == 16));
    size_t size;
    REQUIRE_OR(!__builtin_mul_overflow(round_up(width, PITCH_ALIGNMENT), height, &size),
               CUDA_ERROR_OUT_OF_MEMORY);
    TRY(allocate(address, size));
    return GIVE(pitch, round_up(width, PITCH_ALIGNMENT));
}

static struct allocation *find_start(CUdeviceptr address)
{
    struct allocation *allocation = heap_find(address);
    return allocation && allocation->range.start == address ? allocation : NULL;
}

/* Another thread may free the same address during the wait. */
static CUresult free_when_idle(struct allocation *allocation)
{
    CUdeviceptr address = allocation->range.start;
    uint64_t id = allocation->id;
    TRY(queue_drain_exclusively(allocation->heap->context));
    allocation = find_start(address);
    REQUIRE(allocation && allocation->id == id);
    heap_free(allocation);
    return CUDA_SUCCESS;
}

API cuMemFree_v2(CUdeviceptr address)
{
    ENTER(ENTRY_UNSAFE);
    if (!address)
        return context_check(context_current());
    if (!space_contains(address))
        return host_free(address, HOST_MANAGED);
    struct allocation *allocation = find_start(address);
    if (allocation && allocation->heap->context)
        return allocation->opens ? CUDA_ERROR_INVALID_VALUE : free_when_idle(allocation);
    if (!graph_memory_find(address))
        return pool_free(address, NULL);
    if (context_check_alive(context_current()) == CUDA_SUCCESS)
        TRY(queue_drain(context_current()));
    return graph_memory_free(address, NULL);
}

struct ipc_handle {
    struct backing_ticket ticket;
    uint64_t id;
    struct range part;
};

_Static_assert(sizeof(struct ipc_handle) <= sizeof(CUipcMemHandle), "it must fit");

/* A handle that is opened again gives the same address. Rows of closed ones are stale. */
struct ipc_opening {
    struct ipc_handle handle;
    CUdeviceptr address;
    uint64_t id;
};

API cuIpcGetMemHandle(CUipcMemHandle *result, CUdeviceptr address)
{
    ENTER(ENTRY_CONTEXT);
    const struct allocation *allocation = heap_find(address);
    REQUIRE(result && allocation && allocation->heap->context && !allocation->opens);
    const struct mapping *block = space_find(address, 1);
    struct ipc_handle handle = {
        .id = allocation->id,
        .part = {allocation->range.start - block->range.start, allocation->range.size},
    };
    TRY(backing_offer_ticket(block->backing, &handle.ticket));
    memset(result, 0, sizeof(*result));
    memcpy(result, &handle, sizeof(handle));
    return CUDA_SUCCESS;
}

static CUresult open_handle(CUdeviceptr *address, const CUipcMemHandle *given, unsigned flags)
{
    static struct set openings;
    struct ipc_handle handle;
    memcpy(&handle, given, sizeof(handle));
    struct range whole = {0, handle.ticket.pages * PAGE_BYTES};
    REQUIRE(address && flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS && handle.part.size &&
            range_covers(&whole, handle.part.start, handle.part.size));
    REQUIRE_OR(handle.ticket.pid != getpid(), CUDA_ERROR_INVALID_CONTEXT);

    struct ipc_opening *row = NULL;
    struct allocation *allocation;
    for (size_t i = 0; i < openings.count; i++) {
        struct ipc_opening *opening = openings.items[i];
        allocation = heap_find(opening->address);
        if (!allocation || allocation->id != opening->id) {
            row = opening;
        } else if (opening->handle.ticket.serial == handle.ticket.serial &&
                   opening->handle.id == handle.id &&
                   allocation->heap->context == context_current()) {
            allocation->opens++;
            return GIVE(address, opening->address);
        }
    }

    struct backing *backing;
    TRY(backing_redeem_ticket(&handle.ticket, &backing));
    CUresult result = heap_adopt(context_current()->heap, backing, handle.part, &allocation);
    backing_release(backing);
    TRY(result);
    allocation->opens = 1;
    if (!row) {
        row = NEW(struct ipc_opening);
        set_append(&openings, row);
    }
    *row = (struct ipc_opening){handle, allocation->range.start, allocation->id};
    return GIVE(address, row->address);
}

DEFINE_V2(cuIpcOpenMemHandle, ENTRY_CONTEXT,
          (CUdeviceptr * address, CUipcMemHandle handle, unsigned flags),
          open_handle(address, &handle, flags))

API cuIpcCloseMemHandle(CUdeviceptr address)
{
    ENTER(ENTRY_CONTEXT);
    struct allocation *allocation = find_start(address);
    REQUIRE(allocation && allocation->opens);
    if (allocation->opens == 1)
        return free_when_idle(allocation);
    allocation->opens--;
    return CUDA_SUCCESS;
}
