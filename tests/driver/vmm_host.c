/* A handle for host memory works, and is not counted as device memory. */
#include "support/gpu.h"
#include "support/self.h"

int main(void)
{
    MUST(gpu_open(0));
    CUmemAllocationProp properties = gpu_properties();
    properties.location = (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_HOST_NUMA, .id = 0};
    CUmemGenericAllocationHandle handle;
    size_t size = 2 * PAGE_BYTES;
    int version;
    MUST(cuDriverGetVersion(&version));
    if (version < 12020)
        check_skip("host locations need CUDA 12.2");
    MUST(cuMemCreate(&handle, size, &properties, 0));

    CUdeviceptr host = gpu_map(handle, size), device = gpu_alloc(size);
    gpu_fill(host, size, 1);
    SELF_EXPECT(allocated, size);
    self_evict();
    OK(cuMemcpy(device, host, size));
    CHECK(gpu_holds(device, size, 1));
    OK(cuMemGetAllocationPropertiesFromHandle(&properties, handle));
    EQUAL(properties.location.type, CU_MEM_LOCATION_TYPE_HOST_NUMA);
    gpu_unmap(host, size);
    OK(cuMemRelease(handle));
    check_finish();
}
