/* cuMemAlloc and its kin, and what the program is told about its memory. */
#include "preload/capture.h"
#include "preload/device.h"
#include "preload/hooks/hooks.h"
#include "preload/memory/allocation.h"
#include "preload/memory/mapping.h"
#include "preload/memory/pointer.h"
#include "preload/memory/slots.h"
#include "preload/swap/drain.h"
#include "preload/swap/store.h"

struct request {
    CUdeviceptr *address;
    size_t size;
};

/*
 * Allocating and freeing are refused, and ruin the capture, in some capture modes. A request that
 * can never be met makes the driver apply its own rules, and changes nothing else.
 */
static CUresult check_capture_rules(void)
{
    CUdeviceptr unused;
    CUresult result =
        capture_any_open() ? DRIVER(cuMemAlloc_v2)(&unused, (size_t)1 << 46) : CUDA_SUCCESS;
    return result == CUDA_ERROR_OUT_OF_MEMORY ? CUDA_SUCCESS : result;
}

static CUresult allocate(void *argument, struct need *need)
{
    const struct request *request = argument;
    struct context *context = context_current();
    if (!context || !device_is_managed(context->gpu))
        return DRIVER(cuMemAlloc_v2)(request->address, request->size);
    return allocation_create(context, request->size, need, request->address);
}

CUresult hook_cuMemAlloc_v2(CUdeviceptr *address, size_t size)
{
    if (!address || size == 0)
        return DRIVER(cuMemAlloc_v2)(address, size);
    CUresult result = check_capture_rules();
    return result ? result : admit_allocation(allocate, &(struct request){address, size});
}

CUresult hook_cuMemAllocPitch_v2(CUdeviceptr *address, size_t *pitch, size_t width, size_t height,
                                 unsigned element)
{
    size_t row = round_up(width, SLOT_BYTES), size;
    if (!address || !pitch || (element != 4 && element != 8 && element != 16) ||
        __builtin_mul_overflow(row, height, &size) || size == 0)
        return DRIVER(cuMemAllocPitch_v2)(address, pitch, width, height, element);
    CUresult result = hook_cuMemAlloc_v2(address, size);
    if (result == CUDA_SUCCESS)
        *pitch = row;
    return result;
}

/* Frees it if it is ours. CUDA_ERROR_NOT_FOUND if the address is the driver's business. */
static CUresult free_own(CUdeviceptr address)
{
    memory_lock();
    struct allocation *allocation = allocation_at(address);
    CUresult result = mapping_first(address, 1) ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_NOT_FOUND;
    if (allocation && allocation->span.start == address && !(result = check_capture_rules()))
        allocation_free(allocation);
    memory_unlock();
    if (result)
        return result;
    result = drain_freed();
    store_collect();
    return result;
}

CUresult hook_cuMemFree_v2(CUdeviceptr address)
{
    CUresult result = address ? free_own(address) : CUDA_ERROR_NOT_FOUND;
    return result == CUDA_ERROR_NOT_FOUND ? DRIVER(cuMemFree_v2)(address) : result;
}

static CUresult free_async(CUdeviceptr address, CUstream stream)
{
    CUresult result = free_own(address);
    return result == CUDA_ERROR_NOT_FOUND ? DRIVER(cuMemFreeAsync)(address, stream) : result;
}

CUresult hook_cuMemFreeAsync(CUdeviceptr address, CUstream stream)
{
    return free_async(address, hook_stream(stream, false));
}

CUresult hook_cuMemFreeAsync_ptsz(CUdeviceptr address, CUstream stream)
{
    return free_async(address, hook_stream(stream, true));
}

CUresult hook_cuMemGetInfo_v2(size_t *free, size_t *total)
{
    CUresult result = DRIVER(cuMemGetInfo_v2)(free, total);
    CUdevice gpu;
    uint64_t bytes;
    if (!result && free && !DRIVER(cuCtxGetDevice)(&gpu) && device_is_managed(gpu) &&
        room_free_memory(gpu, &bytes))
        *free = bytes;
    return result;
}

CUresult hook_cuMemGetAddressRange_v2(CUdeviceptr *base, size_t *size, CUdeviceptr address)
{
    return LOCKED(pointer_get_range(base, size, address));
}

CUresult hook_cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr address)
{
    return LOCKED(pointer_get_attribute(data, attribute, address));
}

CUresult hook_cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **data,
                                     CUdeviceptr address)
{
    return LOCKED(pointer_get_attributes(count, attributes, data, address));
}

CUresult hook_cuPointerSetAttribute(const void *value, CUpointer_attribute attribute,
                                    CUdeviceptr address)
{
    return LOCKED(pointer_set_attribute(value, attribute, address));
}
