/* A handle for host memory works, and is not counted as device memory. */
#include "support/gpu.h"
#include "support/self.h"

#include <unistd.h>

int main(void)
{
    MUST(gpu_open(0));
    CUmemAllocationProp properties = gpu_properties();
    properties.location = (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_HOST_NUMA, .id = 0};
    CUmemGenericAllocationHandle handle;
    size_t size = 2 * PAGE_BYTES;
    if (gpu_driver_version() < 12020)
        check_skip("host locations need CUDA 12.2");
    properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    MUST(cuMemCreate(&handle, size, &properties, 0));

    CUdeviceptr host = gpu_map(handle, size), device = gpu_alloc(size);
    gpu_fill(host, size, 1);
    SELF_EXPECT(allocated, size);
    self_evict();
    OK(cuMemcpy(device, host, size));
    CHECK(gpu_holds(device, size, 1));
    OK(cuMemGetAllocationPropertiesFromHandle(&properties, handle));
    EQUAL(properties.location.type, CU_MEM_LOCATION_TYPE_HOST_NUMA);
    int descriptor;
    if (OK(cuMemExportToShareableHandle(&descriptor, handle,
                                        CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0)))
        close(descriptor);
    gpu_unmap(host, size);
    OK(cuMemRelease(handle));
    check_finish();
}
