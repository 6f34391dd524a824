/*
 * The program's own cuMemCreate and cuMemMap. Its handle names a block, which lives until the last
 * handle is released and the last mapping is gone. Ranges may also hold mappings that are the
 * driver's alone (imported, host or multicast memory); those parts are passed on.
 */
#pragma once

#include "preload/memory/block.h"

/* Whether we back such memory. The rest, mistakes included, is left to the driver. */
bool handle_is_for_us(size_t size, const CUmemAllocationProp *properties, unsigned long long flags);

CUresult handle_create(size_t size, const CUmemAllocationProp *properties, struct need *need,
                       CUmemGenericAllocationHandle *handle);

/* NULL for a handle of the driver's. */
struct block *handle_find(CUmemGenericAllocationHandle handle);

CUresult handle_release(CUmemGenericAllocationHandle handle);
CUresult handle_retain(CUmemGenericAllocationHandle *handle, void *address);

/* Nothing may be swapped, so that the driver can judge the address. */
CUresult handle_map(CUdeviceptr address, size_t size, size_t offset,
                    CUmemGenericAllocationHandle handle, unsigned long long flags);
CUresult handle_set_access(CUdeviceptr address, size_t size, const CUmemAccessDesc *access,
                           size_t count);

CUresult handle_unmap(CUdeviceptr address, size_t size);
