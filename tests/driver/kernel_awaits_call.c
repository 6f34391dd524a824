/* A drain gives up on a kernel that waits for a call which the closed gate holds. */
#include "support/gpu.h"
#include "support/self.h"

int main(void)
{
    MUST(gpu_open(0));
    CUstream waiting = gpu_stream(), releasing = gpu_stream();
    CUdeviceptr word = gpu_alloc(8);
    uint64_t *value;
    MUST(cuMemAllocHost((void **)&value, sizeof(*value)));

    /* A first use may load code, which would wait for the kernel. */
    *value = 0;
    MUST(cuMemcpyHtoDAsync(word, value, sizeof(*value), releasing));
    MUST(cuStreamSynchronize(releasing));

    *value = 1;
    MUST(gpu_launch(gpu.await, waiting, word, 8, 15 * SECOND));
    pid_t eviction = self_evict_begin();
    clock_sleep(200 * MILLISECOND);
    EXPECT(CUDA_ERROR_NOT_READY, cuStreamQuery(waiting));
    OK(cuMemcpyHtoDAsync(word, value, sizeof(*value), releasing));
    OK(cuStreamSynchronize(waiting));
    bool kernel_gave_up = *gpu.flag;
    CHECK(!kernel_gave_up);
    CHECK(self_evict_end(eviction));
    EQUAL(gpu_read(word), 1);
    check_finish();
}
