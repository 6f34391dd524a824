/* Four threads on four streams count exactly through many evictions. */
#include "support/gpu.h"
#include "support/self.h"

#include <pthread.h>
#include <stdatomic.h>

#define THREADS 4
#define EVICTIONS 40
#define BYTES (64 * KIB)

struct counter {
    pthread_t thread;
    CUdeviceptr buffer;
    atomic_ullong launches;
};

static struct counter counters[THREADS];
static atomic_bool stop;

static void *count(void *argument)
{
    struct counter *counter = argument;
    MUST(cuCtxSetCurrent(gpu.context));
    CUstream stream = gpu_stream();
    MUST(cuMemsetD8Async(counter->buffer, 0, BYTES, stream));
    while (!stop) {
        MUST(gpu_launch(gpu.add, stream, counter->buffer, BYTES, 1));
        if (++counter->launches % 16 == 0)
            MUST(cuStreamSynchronize(stream));
    }
    MUST(cuStreamSynchronize(stream));
    return NULL;
}

/* The second launch cannot have passed the gate before the last eviction. */
static void let_each_launch_twice(void)
{
    for (int i = 0; i < THREADS; i++) {
        for (uint64_t seen = counters[i].launches; counters[i].launches < seen + 2;)
            clock_sleep(100 * MICROSECOND);
    }
}

int main(void)
{
    MUST(gpu_open(0));
    for (int i = 0; i < THREADS; i++) {
        counters[i].buffer = gpu_alloc(i % 2 ? BYTES : PAGE_BYTES);
        REQUIRE(pthread_create(&counters[i].thread, NULL, count, &counters[i]) == 0);
    }
    for (int i = 0; i < EVICTIONS; i++) {
        let_each_launch_twice();
        self_evict_unchecked();
    }
    stop = true;
    for (int i = 0; i < THREADS; i++) {
        pthread_join(counters[i].thread, NULL);
        EQUAL(gpu_read(counters[i].buffer), counters[i].launches);
        EQUAL(gpu_read(counters[i].buffer + BYTES - 8), counters[i].launches);
    }
    SELF_EXPECT(evictions, EVICTIONS);
    check_finish();
}
