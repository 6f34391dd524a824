/* A request beyond the card fails and leaves nothing behind; a smaller one then works. */
#include "support/gpu.h"
#include "support/self.h"

int main(void)
{
    MUST(gpu_open(0));
    CUdeviceptr none, kept = gpu_alloc(gpu.large);
    gpu_fill(kept, gpu.large, 1);
    CUmemAllocationProp properties = gpu_properties();
    CUmemGenericAllocationHandle handle;
    size_t beyond = round_up(gpu.total + 1, PAGE_BYTES);

    for (int swapped = 0; swapped < 2; swapped++) {
        check_case(swapped ? "swapped" : "resident");
        if (swapped)
            self_evict();
        EXPECT(CUDA_ERROR_OUT_OF_MEMORY, cuMemAlloc(&none, beyond));
        EXPECT(CUDA_ERROR_OUT_OF_MEMORY, cuMemAlloc(&none, gpu.total - gpu.large / 2));
        EXPECT(CUDA_ERROR_OUT_OF_MEMORY, cuMemAlloc(&none, (size_t)1 << 60));
        EXPECT(CUDA_ERROR_OUT_OF_MEMORY, cuMemAlloc(&none, SIZE_MAX));
        EXPECT(CUDA_ERROR_OUT_OF_MEMORY, cuMemCreate(&handle, beyond, &properties, 0));
        SELF_EXPECT(allocated, gpu.large);
        OK(cuMemFree(gpu_alloc(gpu.large)));
        CHECK(gpu_holds(kept, gpu.large, 1));
    }
    check_finish();
}
