/* Free memory follows the program's own allocations, and a swap does not move it. */
#include "support/gpu.h"
#include "support/self.h"

#include <stdio.h>

/* The driver takes a little for page tables and the like. */
static uint64_t distance(size_t a, size_t b)
{
    uint64_t bytes = less_u64(a, b) + less_u64(b, a);
    return bytes <= 2 * PAGE_BYTES ? 0 : bytes;
}

int main(void)
{
    MUST(gpu_open(0));
    size_t start, total = 0, other = 0;
    MUST(cuMemGetInfo(&start, &total));
    printf("free %zu of %zu\n", start, total);
    EQUAL(total, gpu.total);
    CHECK(start > total / 2 && start < total);

    CUdeviceptr buffer = gpu_alloc(gpu.large);
    EQUAL(distance(gpu_free_bytes(), start - gpu.large), 0);
    self_evict();
    EQUAL(distance(gpu_free_bytes(), start - gpu.large), 0);
    OK(cuMemFree(buffer));
    EQUAL(distance(gpu_free_bytes(), start), 0);

    check_case("what is said to be free can be had");
    if (OK(cuMemAlloc(&buffer, start - start / 64)))
        OK(cuMemFree(buffer));

    check_case("missing arguments");
    OK(cuMemGetInfo(NULL, &other));
    EQUAL(other, total);
    OK(cuMemGetInfo(&other, NULL));
    EQUAL(distance(other, start), 0);
    MUST(cuCtxSetCurrent(NULL));
    EXPECT(CUDA_ERROR_INVALID_CONTEXT, cuMemGetInfo(&other, &total));
    check_finish();
}
