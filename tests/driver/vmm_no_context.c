/* The program's own handles need no context. Without one they stay, and an eviction makes none. */
#include "support/gpu.h"
#include "support/self.h"

#define SIZE (8 * PAGE_BYTES)

int main(void)
{
    MUST(cuInit(0));
    check_case("before any context");
    CUmemGenericAllocationHandle unmapped = gpu_create(SIZE);
    CUdeviceptr mapped = gpu_map(gpu_create(SIZE), SIZE);
    SELF_EXPECT(allocated, 2 * SIZE);
    self_evict_unchecked();
    OK(cuMemRelease(gpu_create(SIZE)));
    self_evict_unchecked();
    SELF_EXPECT(resident, 2 * SIZE);
    unsigned flags;
    int active = 1;
    OK(cuDevicePrimaryCtxGetState(0, &flags, &active));
    EQUAL(active, 0);

    check_case("given a context");
    MUST(gpu_open(0));
    CUdeviceptr late = gpu_map(unmapped, SIZE);
    gpu_fill(mapped, SIZE, 1);
    gpu_fill(late, SIZE, 2);

    check_case("evicted with data, after the last context");
    OK(cuDevicePrimaryCtxRelease(gpu.device));
    OK(cuCtxSetCurrent(NULL));
    self_evict_unchecked();
    OK(cuMemRelease(gpu_create(SIZE)));
    MUST(gpu_open(0));
    CHECK(gpu_holds(mapped, SIZE, 1));
    self_evict();
    CHECK(gpu_holds(late, SIZE, 2));
    check_finish();
}
