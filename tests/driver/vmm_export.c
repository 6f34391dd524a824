/* A shareable handle moves until it is exported; then both holders see the same memory. */
#include "support/gpu.h"
#include "support/self.h"

#include <unistd.h>

#define DESCRIPTOR CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR

int main(void)
{
    MUST(gpu_open(0));
    CUmemAllocationProp properties = gpu_properties();
    properties.requestedHandleTypes = DESCRIPTOR;
    CUmemGenericAllocationHandle handle, imported;
    MUST(cuMemCreate(&handle, gpu.large, &properties, 0));
    CUdeviceptr own = gpu_map(handle, gpu.large);
    gpu_fill(own, gpu.large, 1);
    self_evict();

    int descriptor = -1;
    MUST(cuMemExportToShareableHandle(&descriptor, handle, DESCRIPTOR, 0));
    MUST(cuMemImportFromShareableHandle(&imported, (void *)(intptr_t)descriptor, DESCRIPTOR));
    close(descriptor);
    CUdeviceptr shared = gpu_map(imported, gpu.large);
    CHECK(gpu_holds(shared, gpu.large, 1));
    self_evict_unchecked();
    gpu_fill(shared, gpu.large, 2);
    CHECK(gpu_holds(own, gpu.large, 2));

    gpu_unmap(own, gpu.large);
    OK(cuMemRelease(handle));
    CHECK(gpu_holds(shared, gpu.large, 2));
    gpu_unmap(shared, gpu.large);
    OK(cuMemRelease(imported));

    check_case("not shareable");
    EXPECT(CUDA_ERROR_INVALID_VALUE,
           cuMemExportToShareableHandle(&descriptor, gpu_create(PAGE_BYTES), DESCRIPTOR, 0));
    check_finish();
}
