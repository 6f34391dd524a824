/* Memory that is freed in a stream is not used again before that stream's work on it is done. */
#include "support/gpu.h"
#include "support/self.h"

enum taker {
    SAME_STREAM,
    OTHER_STREAM,
    OTHER_STREAM_AFTER_EVENT,
    PLAIN_ALLOCATION,
    TAKERS
};

static CUstream giver, other;
static CUevent event;

static void follow(CUstream later, CUstream earlier)
{
    OK(cuEventRecord(event, earlier));
    OK(cuStreamWaitEvent(later, event, 0));
}

/* The old buffer is read and written late, so an early reuse spoils one pattern or the other. */
static void reuse(size_t size, bool pooled, enum taker taker, bool evict)
{
    check_case("%zu bytes, pooled %d, taker %d, evicted %d", size, pooled, taker, evict);
    CUdeviceptr copy = gpu_alloc(size);
    CUdeviceptr old = pooled ? gpu_alloc_async(size, giver) : gpu_alloc(size);
    OK(gpu_launch(gpu.fill, giver, old, size, 1));
    OK(gpu_launch(gpu.delay, giver, old, 8, 15 * MILLISECOND));
    OK(cuMemcpyDtoDAsync(copy, old, size, giver));
    OK(gpu_launch(gpu.fill, giver, old, size, 2));
    OK(cuMemFreeAsync(old, giver));
    if (evict)
        self_evict();

    CUstream stream = taker == SAME_STREAM ? giver : other;
    if (taker == OTHER_STREAM_AFTER_EVENT)
        follow(other, giver);
    CUdeviceptr next = taker == PLAIN_ALLOCATION ? gpu_alloc(size) : gpu_alloc_async(size, stream);
    OK(gpu_launch(gpu.fill, stream, next, size, 3));
    OK(cuCtxSynchronize());
    CHECK(gpu_holds(copy, size, 1));
    CHECK(gpu_holds(next, size, 3));
    OK(cuMemFreeAsync(next, stream));
    OK(cuMemFree(copy));
}

static void freed_in_another_stream(void)
{
    check_case("freed in another stream, which then goes");
    CUstream last = gpu_stream();
    CUdeviceptr copy = gpu_alloc(gpu.large), buffer = gpu_alloc_async(gpu.large, giver);
    OK(gpu_launch(gpu.fill, giver, buffer, gpu.large, 4));
    follow(last, giver);
    OK(gpu_launch(gpu.delay, last, buffer, 8, 30 * MILLISECOND));
    OK(cuMemcpyDtoDAsync(copy, buffer, gpu.large, last));
    OK(cuMemFreeAsync(buffer, last));
    OK(cuStreamDestroy(last));
    OK(cuStreamSynchronize(giver));
    OK(cuMemPoolTrimTo(gpu_default_pool(), 0));
    buffer = gpu_alloc_async(gpu.large, giver);
    OK(gpu_launch(gpu.fill, giver, buffer, gpu.large, 5));
    OK(cuMemFreeAsync(buffer, giver));
    OK(cuCtxSynchronize());
    CHECK(gpu_holds(copy, gpu.large, 4));
    OK(cuMemFree(copy));
}

static void nothing_waits(void)
{
    check_case("nothing waits");
    CUdeviceptr plain = gpu_alloc(gpu.large), pooled = gpu_alloc_async(gpu.large, giver);
    gpu_hold_up(giver);
    OK(cuMemFreeAsync(plain, giver));
    OK(cuMemFreeAsync(pooled, giver));
    OK(cuMemFreeAsync(gpu_alloc_async(gpu.large, giver), giver));
    gpu_let_go(giver);
}

int main(void)
{
    MUST(gpu_open(0));
    giver = gpu_stream();
    other = gpu_stream();
    MUST(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    for (enum taker taker = 0; taker < TAKERS; taker++) {
        reuse(4 * KIB, true, taker, false);
        reuse(4 * KIB, false, taker, false);
        reuse(gpu.large, true, taker, false);
        reuse(gpu.large, false, taker, false);
        reuse(gpu.large, taker % 2, taker, true);
    }
    freed_in_another_stream();
    nothing_waits();
    OK(cuCtxSynchronize());
    SELF_EXPECT(allocated, 0);
    check_finish();
}
