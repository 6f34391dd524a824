/* A pool's figures follow its use, its threshold and a trim, and its memory is counted. */
#include "support/gpu.h"
#include "support/self.h"

#define FIGURE(name) gpu_pool_figure(pool, CU_MEMPOOL_ATTR_##name)

static CUmemoryPool pool;
static CUstream stream;

/* How far a pool grows at a time is not promised. */
static void check_used(uint64_t used)
{
    EQUAL(FIGURE(USED_MEM_CURRENT), used);
    CHECK(FIGURE(USED_MEM_HIGH) >= used);
    CHECK(FIGURE(RESERVED_MEM_CURRENT) >= used);
    EQUAL(FIGURE(RESERVED_MEM_CURRENT) % PAGE_BYTES, 0);
    CHECK(FIGURE(RESERVED_MEM_HIGH) >= FIGURE(RESERVED_MEM_CURRENT));
}

static void check_empty(void)
{
    EQUAL(FIGURE(RESERVED_MEM_CURRENT), 0);
    SELF_EXPECT(allocated, 0);
}

static void small_ones(void)
{
    check_case("small");
    CUdeviceptr first = gpu_alloc_async(1000, stream), second = gpu_alloc_async(1, stream);
    EQUAL((first | second) % 512, 0);
    check_used(1001);
    self_evict();
    check_used(1001);
    EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemFreeAsync(first + 8, stream));
    OK(cuMemFreeAsync(first, stream));
    check_used(1);
    OK(cuMemFreeAsync(second, stream));
    OK(cuStreamSynchronize(stream));
    check_empty();
    EQUAL(FIGURE(USED_MEM_HIGH), 1001);
    gpu_pool_set(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH, 0);
    gpu_pool_set(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH, 0);
    EQUAL(FIGURE(USED_MEM_HIGH), 0);
    EQUAL(FIGURE(RESERVED_MEM_HIGH), 0);
}

static void odd_requests(void)
{
    check_case("odd requests");
    CUdeviceptr address = 5;
    OK(cuMemAllocAsync(&address, 0, stream));
    EQUAL(address, 0);
    OK(cuMemFreeAsync(0, stream));
    EXPECT(CUDA_ERROR_OUT_OF_MEMORY, cuMemAllocAsync(&address, 1024 * GIB, stream));
    check_used(0);
}

static void released_by_each_synchronise(void)
{
    CUevent event;
    MUST(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    for (int way = 0; way < 3; way++) {
        check_case("synchronise %d", way);
        CUdeviceptr buffer = gpu_alloc_async(gpu.large, stream);
        SELF_EXPECT(allocated, gpu.large);
        OK(gpu_launch(gpu.fill, stream, buffer, gpu.large, 1));
        OK(cuMemFreeAsync(buffer, stream));
        CHECK(FIGURE(RESERVED_MEM_CURRENT) >= gpu.large);
        if (way == 0)
            OK(cuStreamSynchronize(stream));
        else if (way == 1)
            OK(cuCtxSynchronize());
        else if (OK(cuEventRecord(event, stream)))
            OK(cuEventSynchronize(event));
        check_empty();
    }
}

static void kept_until_trimmed(void)
{
    check_case("threshold");
    gpu_pool_set(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, UINT64_MAX);
    EQUAL(FIGURE(RELEASE_THRESHOLD), UINT64_MAX);
    CUdeviceptr live = gpu_alloc_async(gpu.large, stream),
                idle = gpu_alloc_async(gpu.large, stream);
    OK(gpu_launch(gpu.fill, stream, live, gpu.large, 2));
    OK(cuMemFreeAsync(idle, stream));
    OK(cuStreamSynchronize(stream));
    check_used(gpu.large);
    CHECK(FIGURE(RESERVED_MEM_CURRENT) >= 2 * gpu.large);
    SELF_EXPECT(allocated, 2 * gpu.large);

    check_case("an eviction drops what is idle");
    self_evict();
    SELF_EXPECT(allocated, gpu.large);
    check_used(gpu.large);

    check_case("a trim keeps what it is told to");
    OK(cuMemFreeAsync(gpu_alloc_async(gpu.large, stream), stream));
    OK(cuStreamSynchronize(stream));
    OK(cuMemPoolTrimTo(pool, gpu.large + PAGE_BYTES));
    CHECK(FIGURE(RESERVED_MEM_CURRENT) >= gpu.large + PAGE_BYTES);

    check_case("a trim spares what is used");
    OK(cuMemPoolTrimTo(pool, 0));
    check_used(gpu.large);
    SELF_EXPECT(allocated, gpu.large);
    CHECK(gpu_holds(live, gpu.large, 2));
    OK(cuMemFreeAsync(live, stream));
    OK(cuStreamSynchronize(stream));
    OK(cuMemPoolTrimTo(pool, 0));
    check_empty();
}

/* The driver goes on counting this memory as used, so that figure is not checked. */
static void freed_at_once(void)
{
    check_case("cuMemFree");
    gpu_pool_set(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 0);
    CUdeviceptr buffer = gpu_alloc_async(gpu.large, stream);
    OK(cuStreamSynchronize(stream));
    self_evict();
    OK(cuMemFree(buffer));
    OK(cuStreamSynchronize(stream));
    OK(cuMemPoolTrimTo(pool, 0));
    check_empty();
}

int main(void)
{
    MUST(gpu_open(0));
    pool = gpu_default_pool();
    stream = gpu_stream();
    small_ones();
    odd_requests();
    released_by_each_synchronise();
    kept_until_trimmed();
    freed_at_once();
    check_finish();
}
