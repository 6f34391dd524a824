/* Which GPUs the program sees. These hooks run in every process, tenant or not. */
#include "preload/hooks/hooks.h"

CUresult hook_cuInit(unsigned flags)
{
    return DRIVER(cuInit)(flags);
}

CUresult hook_cuDeviceGetCount(int *count)
{
    return DRIVER(cuDeviceGetCount)(count);
}

CUresult hook_cuDeviceGet(CUdevice *device, int ordinal)
{
    return DRIVER(cuDeviceGet)(device, ordinal);
}

CUresult hook_cuDeviceGetByPCIBusId(CUdevice *device, const char *id)
{
    return DRIVER(cuDeviceGetByPCIBusId)(device, id);
}
