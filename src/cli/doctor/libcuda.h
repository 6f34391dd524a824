/* The CUDA driver, loaded at run time. Only for a probe's child: its calls may hang. */
#pragma once

#include "common/base.h"

#include <cuda.h>

#define LIBCUDA_CALLS(X)             \
    X(cuInit)                        \
    X(cuDriverGetVersion)            \
    X(cuGetErrorName)                \
    X(cuDeviceGetCount)              \
    X(cuDeviceGetUuid_v2)            \
    X(cuDeviceGetAttribute)          \
    X(cuDevicePrimaryCtxRetain)      \
    X(cuDevicePrimaryCtxRelease_v2)  \
    X(cuCtxSetCurrent)               \
    X(cuMemGetAllocationGranularity) \
    X(cuMemAddressReserve)           \
    X(cuMemCreate)                   \
    X(cuMemMap)                      \
    X(cuMemSetAccess)                \
    X(cuMemUnmap)                    \
    X(cuMemRelease)                  \
    X(cuMemHostRegister_v2)          \
    X(cuMemHostUnregister)           \
    X(cuStreamCreate)                \
    X(cuStreamSynchronize)           \
    X(cuMemcpyHtoDAsync_v2)          \
    X(cuMemcpyDtoHAsync_v2)

extern struct libcuda {
#define DECLARE(name) __typeof__(name) *(name);
    LIBCUDA_CALLS(DECLARE)
#undef DECLARE
} libcuda;

/* Returns NULL, or why it cannot be used. */
const char *libcuda_load(void);

const char *libcuda_error(CUresult result);

/* The device with this UUID, or -1 if this process does not see it. */
CUdevice libcuda_find(const uint8_t uuid[16]);

CUmemAllocationProp libcuda_extent_properties(CUdevice device);

/* Whether the device's memory can be made of extents. */
bool libcuda_can_map(CUdevice device);
