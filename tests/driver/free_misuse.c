/* A bad free is refused, and harms nothing. */
#include "support/gpu.h"
#include "support/self.h"

int main(void)
{
    MUST(gpu_open(0));
    OK(cuMemFree(0));
    EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemFree(0x1000));
    EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemFree((CUdeviceptr)&gpu));

    size_t sizes[] = {4 * KIB, gpu.large};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        check_case("%zu bytes", sizes[i]);
        CUdeviceptr buffer = gpu_alloc(sizes[i]), neighbour = gpu_alloc(sizes[i]);
        gpu_fill(buffer, sizes[i], 1);
        gpu_fill(neighbour, sizes[i], 2);
        EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemFree(buffer + 512));
        self_evict();
        EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemFree(buffer + sizes[i] - 2 * KIB));
        CHECK(gpu_holds(buffer, sizes[i], 1));
        OK(cuMemFree(buffer));
        EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemFree(buffer));
        CHECK(gpu_holds(neighbour, sizes[i], 2));
    }
    check_finish();
}
