/* The program's own handles and mappings, and the calls that let others hold their memory. */
#include "preload/hooks/hooks.h"
#include "preload/memory/context.h"
#include "preload/memory/handle.h"
#include "preload/memory/mapping.h"
#include "preload/memory/pointer.h"
#include "preload/swap/store.h"
#include "preload/tenant/agent.h"

struct creation {
    CUmemGenericAllocationHandle *handle;
    size_t size;
    const CUmemAllocationProp *properties;
};

static CUresult create(void *argument, struct need *need)
{
    const struct creation *creation = argument;
    context_current(); /* if we have not met it yet: its work must be drained too */
    return handle_create(creation->size, creation->properties, need, creation->handle);
}

CUresult hook_cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                          const CUmemAllocationProp *properties, unsigned long long flags)
{
    if (handle && handle_is_for_us(size, properties, flags))
        return admit_allocation(create, &(struct creation){handle, size, properties});
    if (!properties || properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
        return DRIVER(cuMemCreate)(handle, size, properties, flags);
    return WITH_ROOM(properties->location.id, DRIVER(cuMemCreate)(handle, size, properties, flags));
}

CUresult hook_cuMemRelease(CUmemGenericAllocationHandle handle)
{
    CUresult result = LOCKED(handle_release(handle));
    store_collect();
    return result;
}

CUresult hook_cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address)
{
    return LOCKED(handle_retain(handle, address));
}

static CUresult get_properties(CUmemAllocationProp *properties, CUmemGenericAllocationHandle handle)
{
    const struct block *block = handle_find(handle);
    if (!block)
        return DRIVER(cuMemGetAllocationPropertiesFromHandle)(properties, handle);
    if (!properties)
        return CUDA_ERROR_INVALID_VALUE;
    *properties = block->properties;
    return CUDA_SUCCESS;
}

CUresult hook_cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *properties,
                                                     CUmemGenericAllocationHandle handle)
{
    return LOCKED(get_properties(properties, handle));
}

CUresult hook_cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                       CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    return WITH_ROOM(ADMIT_CURRENT_GPU, ADMITTED(handle_map(address, size, offset, handle, flags)));
}

CUresult hook_cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *access,
                             size_t count)
{
    return WITH_ROOM(ADMIT_CURRENT_GPU, ADMITTED(handle_set_access(address, size, access, count)));
}

CUresult hook_cuMemGetAccess(unsigned long long *flags, const CUmemLocation *location,
                             CUdeviceptr address)
{
    return LOCKED(pointer_get_access(flags, location, address));
}

CUresult hook_cuMemUnmap(CUdeviceptr address, size_t size)
{
    CUresult result = LOCKED(handle_unmap(address, size));
    store_collect();
    return result;
}

/* To the driver, a reservation whose extents are all swapped looks empty. */
CUresult hook_cuMemAddressFree(CUdeviceptr address, size_t size)
{
    return LOCKED(mapping_first(address, size) ? CUDA_ERROR_INVALID_VALUE
                                               : DRIVER(cuMemAddressFree)(address, size));
}

/*
 * Exchanges the program's handle for the real one, and fixes its block for good.
 * CUDA_ERROR_NOT_READY if the block must be merged first.
 */
static CUresult try_real_handle(CUmemGenericAllocationHandle *handle, unsigned type)
{
    struct block *block = handle_find(*handle);
    if (!block)
        return CUDA_SUCCESS;
    if ((block->properties.requestedHandleTypes & type) != type)
        return CUDA_ERROR_INVALID_VALUE;
    if (block->extent_count > 1)
        return block->fixed ? CUDA_ERROR_NOT_SUPPORTED : CUDA_ERROR_NOT_READY;
    block_fix(block);
    *handle = block->extents[0].handle;
    return CUDA_SUCCESS;
}

static CUresult real_handle(CUmemGenericAllocationHandle *handle, unsigned type)
{
    CUresult result;
    while ((result = ADMITTED(try_real_handle(handle, type))) == CUDA_ERROR_NOT_READY)
        if ((result = agent_merge(*handle)))
            break;
    return result;
}

CUresult hook_cuMemExportToShareableHandle(void *shareable, CUmemGenericAllocationHandle handle,
                                           CUmemAllocationHandleType type, unsigned long long flags)
{
    CUresult result = real_handle(&handle, type);
    return result ? result : DRIVER(cuMemExportToShareableHandle)(shareable, handle, type, flags);
}

CUresult hook_cuMulticastBindMem(CUmemGenericAllocationHandle group, size_t group_offset,
                                 CUmemGenericAllocationHandle handle, size_t offset, size_t size,
                                 unsigned long long flags)
{
    CUresult result = real_handle(&handle, 0);
    return result ? result
                  : DRIVER(cuMulticastBindMem)(group, group_offset, handle, offset, size, flags);
}

static CUresult fix_range(CUdeviceptr address, size_t size)
{
    CUdeviceptr end = address + size;
    for (struct mapping *mapping; (mapping = mapping_first(address, less_u64(end, address)));
         address = span_end(&mapping->span))
        block_fix(mapping->block);
    return CUDA_SUCCESS;
}

CUresult hook_cuMulticastBindAddr(CUmemGenericAllocationHandle group, size_t group_offset,
                                  CUdeviceptr address, size_t size, unsigned long long flags)
{
    CUresult result = ADMITTED(fix_range(address, size));
    return result ? result : DRIVER(cuMulticastBindAddr)(group, group_offset, address, size, flags);
}

CUresult hook_cuMemGetHandleForAddressRange(void *handle, CUdeviceptr address, size_t size,
                                            CUmemRangeHandleType type, unsigned long long flags)
{
    CUresult result = ADMITTED(fix_range(address, size));
    return result ? result
                  : DRIVER(cuMemGetHandleForAddressRange)(handle, address, size, type, flags);
}
