/* A context takes its allocations and host registrations with it, and nothing else. */
#include "support/gpu.h"
#include "support/self.h"

#include <sys/mman.h>

static struct {
    CUdeviceptr small, large, pooled;
} made;
static void *host;

static void populate(void)
{
    made.small = gpu_alloc(KIB);
    made.large = gpu_alloc(gpu.large);
    made.pooled = gpu_alloc_async(gpu.large, NULL);
    gpu_fill(made.pooled, gpu.large, 1);
    gpu_fill(made.large, gpu.large, 2);
    self_evict();
    CHECK(gpu_holds(made.large, gpu.large, 2));
    OK(cuMemHostRegister(host, PAGE_BYTES, CU_MEMHOSTREGISTER_PORTABLE));
}

static void check_gone(void)
{
    CUmemorytype type;
    EXPECT(CUDA_ERROR_INVALID_VALUE,
           cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, made.small));
    EXPECT(CUDA_ERROR_INVALID_VALUE,
           cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, made.large));
    SELF_EXPECT(allocated, gpu.large);
}

static void check_what_stays(void)
{
    MUST(gpu_open(0));
    if (OK(cuMemHostRegister(host, PAGE_BYTES, CU_MEMHOSTREGISTER_PORTABLE)))
        OK(cuMemHostUnregister(host));
    CHECK(gpu_holds(made.pooled, gpu.large, 1));
    self_evict();
    CHECK(gpu_holds(made.pooled, gpu.large, 1));
    OK(cuMemFree(made.pooled));
    SELF_EXPECT(allocated, 0);
}

int main(void)
{
    host = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(host != MAP_FAILED);
    MUST(gpu_open(0));

    check_case("last release");
    populate();
    CUcontext again;
    OK(cuDevicePrimaryCtxRetain(&again, gpu.device));
    OK(cuDevicePrimaryCtxRelease(gpu.device));
    CHECK(gpu_holds(made.large, gpu.large, 2));
    OK(cuDevicePrimaryCtxRelease(gpu.device));
    check_gone();
    check_what_stays();

    check_case("reset");
    populate();
    OK(cuDevicePrimaryCtxReset(gpu.device));
    CUdevice device;
    CUdeviceptr refused;
    OK(cuCtxGetDevice(&device));
    EXPECT(CUDA_ERROR_CONTEXT_IS_DESTROYED, cuMemAlloc(&refused, 8));
    check_gone();
    check_what_stays();

    check_case("destroyed beside the primary one");
    CUcontext context = gpu_create_context();
    populate();
    OK(cuCtxDestroy(context));
    check_gone();
    check_what_stays();
    check_finish();
}
