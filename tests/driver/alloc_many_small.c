/* Small allocations share pages, and a freed one is reused without harm to its neighbours. */
#include "support/gpu.h"
#include "support/self.h"

#define COUNT 10000

static CUdeviceptr buffers[COUNT];

static void make(size_t first, size_t step)
{
    for (size_t i = first; i < COUNT; i += step) {
        buffers[i] = gpu_alloc(KIB);
        EQUAL(buffers[i] % 512, 0);
        MUST(gpu_launch(gpu.fill, NULL, buffers[i], KIB, i));
    }
    MUST(cuCtxSynchronize());
}

static void release(size_t first, size_t step)
{
    for (size_t i = first; i < COUNT; i += step)
        OK(cuMemFree(buffers[i]));
}

int main(void)
{
    MUST(gpu_open(0));
    size_t free_before = gpu_free_bytes();
    make(0, 1);
    CHECK(less_u64(free_before, gpu_free_bytes()) <= 32 * MIB);
    self_evict();
    release(1, 2);
    make(1, 2);
    CHECK(less_u64(free_before, gpu_free_bytes()) <= 32 * MIB);
    self_evict();

    for (size_t i = 0; i < COUNT; i++)
        MUST(gpu_launch(gpu.verify, NULL, buffers[i], KIB, i));
    MUST(cuCtxSynchronize());
    EQUAL(*gpu.flag, 0);
    release(0, 1);
    check_finish();
}
