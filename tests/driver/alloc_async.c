/* Stream-ordered allocations keep their data, and either call frees either kind. */
#include "support/gpu.h"
#include "support/self.h"

int main(void)
{
    MUST(gpu_open(0));
    CUstream stream = gpu_stream();
    CUdeviceptr pooled[2], plain = gpu_alloc(gpu.large);
    self_evict();
    for (size_t i = 0; i < COUNT_OF(pooled); i++) {
        MUST(cuMemAllocAsync(&pooled[i], gpu.large, stream));
        OK(gpu_launch(gpu.fill, stream, pooled[i], gpu.large, i));
    }
    self_evict();
    OK(cuMemcpyDtoDAsync(plain, pooled[1], gpu.large, stream));
    OK(cuStreamSynchronize(stream));
    CHECK(gpu_holds(pooled[0], gpu.large, 0));
    CHECK(gpu_holds(plain, gpu.large, 1));

    OK(cuMemFreeAsync(pooled[0], stream));
    OK(cuMemFree(pooled[1]));
    OK(gpu_launch(gpu.fill, stream, plain, gpu.large, 2));
    OK(cuMemFreeAsync(plain, stream));
    OK(cuStreamSynchronize(stream));

    OK(cuMemPoolTrimTo(gpu_default_pool(), 0));
    SELF_EXPECT(allocated, 0);
    check_finish();
}
