/* Swapped memory is freed, alone or with its context, without being brought back. */
#include "support/gpu.h"
#include "support/self.h"

static CUdeviceptr swapped_buffer(uint64_t *copied_in)
{
    CUdeviceptr buffer = gpu_alloc(gpu.large);
    gpu_fill(buffer, gpu.large, 1);
    self_evict();
    *copied_in = self_status().copied_in;
    return buffer;
}

static void check_gone(CUdeviceptr buffer, uint64_t copied_in_before)
{
    CUmemorytype type;
    EXPECT(CUDA_ERROR_INVALID_VALUE,
           cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, buffer));
    SELF_EXPECT(allocated, 0);
    SELF_EXPECT(host, 0);
    SELF_EXPECT(copied_in, copied_in_before);
}

int main(void)
{
    MUST(gpu_open(0));
    uint64_t before;

    check_case("free");
    CUdeviceptr buffer = swapped_buffer(&before);
    OK(cuMemFree(buffer));
    check_gone(buffer, before);

    check_case("last release");
    gpu_alloc(KIB);
    buffer = swapped_buffer(&before);
    OK(cuDevicePrimaryCtxRelease(gpu.device));
    check_gone(buffer, before);

    check_case("destroy");
    CUcontext context = gpu_create_context();
    buffer = swapped_buffer(&before);
    OK(cuCtxDestroy(context));
    check_gone(buffer, before);

    check_case("reset");
    MUST(gpu_open(0));
    buffer = swapped_buffer(&before);
    OK(cuDevicePrimaryCtxReset(gpu.device));
    check_gone(buffer, before);

    check_case("exit");
    MUST(gpu_open(0));
    CHECK(gpu_holds(swapped_buffer(&before), gpu.large, 1));
    self_evict();
    check_finish();
}
