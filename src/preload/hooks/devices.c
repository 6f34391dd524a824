/* Which GPUs the program sees. These hooks run in every process, tenant or not. */
#include "preload/hooks/hooks.h"
#include "preload/place/place.h"
#include "preload/tenant/tenant.h"

CUresult hook_cuInit(unsigned flags)
{
    CUresult result = place_init(flags);
    if (result == CUDA_SUCCESS)
        tenant_note_init();
    return result;
}

CUresult hook_cuDeviceGetCount(int *count)
{
    CUresult result = DRIVER(cuDeviceGetCount)(count);
    if (result == CUDA_SUCCESS && *count > place_shown())
        *count = place_shown();
    return result;
}

CUresult hook_cuDeviceGet(CUdevice *device, int ordinal)
{
    return place_hides(ordinal) ? CUDA_ERROR_INVALID_DEVICE : DRIVER(cuDeviceGet)(device, ordinal);
}

CUresult hook_cuDeviceGetByPCIBusId(CUdevice *device, const char *id)
{
    CUdevice found = 0;
    CUresult result = DRIVER(cuDeviceGetByPCIBusId)(device ? &found : NULL, id);
    if (result != CUDA_SUCCESS || !device)
        return result;
    if (place_hides(found))
        return CUDA_ERROR_INVALID_DEVICE;
    *device = found;
    return CUDA_SUCCESS;
}
