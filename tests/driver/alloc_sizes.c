/* Allocations of awkward sizes are aligned, apart from each other, and whole after a swap. */
#include "support/gpu.h"
#include "support/self.h"

int main(void)
{
    MUST(gpu_open(0));
    CUdeviceptr none;
    EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemAlloc(&none, 0));
    EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemAlloc(NULL, 1));

    size_t sizes[] = {1,       1,           255,     513,         4096,         MIB,
                      MIB + 1, 2 * MIB - 1, 2 * MIB, 2 * MIB + 1, gpu.large + 1};
    CUdeviceptr buffers[COUNT_OF(sizes)];
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        check_case("%zu bytes", sizes[i]);
        buffers[i] = gpu_alloc(sizes[i]);
        EQUAL(buffers[i] % 512, 0);
        OK(cuMemsetD8(buffers[i], (unsigned char)(i + 1), sizes[i]));
        if (sizes[i] > 8)
            gpu_fill(buffers[i], sizes[i] - 1, i);
    }
    self_evict();
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        check_case("%zu bytes, swapped", sizes[i]);
        unsigned char last = 0;
        OK(cuMemcpyDtoH(&last, buffers[i] + sizes[i] - 1, 1));
        EQUAL(last, i + 1);
        if (sizes[i] > 8)
            CHECK(gpu_holds(buffers[i], sizes[i] - 1, i));
        OK(cuMemFree(buffers[i]));
    }

    check_case("no context");
    MUST(cuCtxSetCurrent(NULL));
    EXPECT(CUDA_ERROR_INVALID_CONTEXT, cuMemAlloc(&none, MIB));
    check_finish();
}
