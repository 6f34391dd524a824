/* A program's own pools: made current, destroyed while in use, limited and exportable. */
#include "support/gpu.h"
#include "support/self.h"

static CUstream stream;

static CUmemoryPool create(size_t most, CUmemAllocationHandleType shareable)
{
    CUmemPoolProps properties = gpu_pool_properties();
    properties.maxSize = most;
    properties.handleTypes = shareable;
    CUmemoryPool pool;
    MUST(cuMemPoolCreate(&pool, &properties));
    return pool;
}

static CUdeviceptr filled(CUmemoryPool pool, size_t size, uint64_t seed)
{
    CUdeviceptr buffer;
    MUST(cuMemAllocFromPoolAsync(&buffer, size, pool, stream));
    OK(gpu_launch(gpu.fill, stream, buffer, size, seed));
    OK(cuStreamSynchronize(stream));
    return buffer;
}

static void release(CUdeviceptr buffer)
{
    OK(cuMemFreeAsync(buffer, stream));
    OK(cuStreamSynchronize(stream));
}

static void made_current(void)
{
    check_case("current");
    CUmemoryPool pool = create(0, 0), owner = NULL;
    OK(cuDeviceSetMemPool(gpu.device, pool));
    CUdeviceptr buffer = gpu_alloc_async(gpu.large, stream);
    SELF_EXPECT(allocated, gpu.large);
    self_evict();
    OK(cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, buffer));
    EQUAL(owner, pool);
    EQUAL(gpu_pool_figure(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT), gpu.large);
    EQUAL(gpu_pool_figure(gpu_default_pool(), CU_MEMPOOL_ATTR_USED_MEM_CURRENT), 0);
    release(buffer);
    OK(cuMemPoolDestroy(pool));
    OK(cuDeviceGetMemPool(&owner, gpu.device));
    EQUAL(owner, gpu_default_pool());
    SELF_EXPECT(allocated, 0);
}

static void destroyed_in_use(void)
{
    check_case("destroyed in use");
    CUmemoryPool pool = create(0, 0);
    gpu_pool_set(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, UINT64_MAX);
    CUdeviceptr small = filled(pool, KIB, 1), large = filled(pool, gpu.large, 2);
    release(filled(pool, gpu.large, 3));
    OK(cuMemPoolDestroy(pool));
    self_evict();

    /* It may get the same handle. */
    pool = create(0, 0);
    CUdeviceptr newer = filled(pool, KIB, 4);
    CHECK(gpu_holds(small, KIB, 1));
    CHECK(gpu_holds(large, gpu.large, 2));
    OK(cuMemFree(small));
    release(large);
    EQUAL(gpu_pool_figure(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT), KIB);
    CHECK(gpu_holds(newer, KIB, 4));
    release(newer);
    OK(cuMemPoolDestroy(pool));
    SELF_EXPECT(allocated, 0);
}

/* The driver rounds the limit up to 32 MiB. */
static void limited(void)
{
    check_case("limited");
    CUmemoryPool pool = create(40 * MIB, 0);
    CUdeviceptr refused, buffer = filled(pool, 60 * MIB, 5);
    self_evict();
    EXPECT(CUDA_ERROR_OUT_OF_MEMORY, cuMemAllocFromPoolAsync(&refused, 60 * MIB, pool, stream));
    CHECK(gpu_holds(buffer, 60 * MIB, 5));
    release(buffer);
    release(filled(pool, 60 * MIB, 6));
    OK(cuMemPoolDestroy(pool));
    SELF_EXPECT(allocated, 0);
}

static void exportable(void)
{
    check_case("exportable");
    CUmemoryPool pool = create(0, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    CUdeviceptr buffer = filled(pool, gpu.large, 7), plain = gpu_alloc(gpu.large);
    SELF_EXPECT(allocated, gpu.large); /* the pool is the driver's */
    self_evict();
    EQUAL(gpu_pool_figure(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT), gpu.large);
    OK(cuMemcpyDtoD(plain, buffer, gpu.large));
    CHECK(gpu_holds(plain, gpu.large, 7));
    release(buffer);
    OK(cuMemPoolDestroy(pool));
}

int main(void)
{
    MUST(gpu_open(0));
    stream = gpu_stream();
    made_current();
    destroyed_in_use();
    if (gpu_driver_version() >= 12020)
        limited();
    exportable();
    check_finish();
}
