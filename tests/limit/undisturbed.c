/* What must go as it does without a limit or a profile. Usage: undisturbed CASE */
#include "driver/support/gpu.h"

#include "common/clock.h"

#include <pthread.h>
#include <string.h>

#define THREADS 4
#define ROUNDS 100

static pthread_barrier_t barrier;
static size_t managed_size;

static void *take_turns_at_the_limit(void *unused)
{
    MUST(cuCtxSetCurrent(gpu.context));
    for (int round = 0; round < ROUNDS; round++) {
        CUdeviceptr address;
        pthread_barrier_wait(&barrier);
        MUST(managed_size ? cuMemAllocManaged(&address, managed_size, CU_MEM_ATTACH_GLOBAL)
                          : cuMemAlloc(&address, 512));
        pthread_barrier_wait(&barrier);
        MUST(cuMemFree(address));
        pthread_barrier_wait(&barrier);
    }
    return unused;
}

static void race(void)
{
    pthread_t threads[THREADS];
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (size_t i = 0; i < THREADS; i++)
        REQUIRE(pthread_create(&threads[i], NULL, take_turns_at_the_limit, NULL) == 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

/* Through several periods of a profile's surveys. */
static void work_beside_a_resident_kernel(void)
{
    CUstream resident = gpu_stream(), stream = gpu_stream();
    CUdeviceptr buffer = gpu_alloc(2 * PAGE_BYTES);
    CUgraph graph;
    gpu_hold_up(resident);
    for (int i = 0; i < 50; i++, clock_sleep(10 * MILLISECOND)) {
        MUST(cuMemsetD8Async(buffer, 1, 8, stream));
        MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
        MUST(cuStreamEndCapture(stream, &graph));
    }
    gpu_let_go(resident);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    MUST(gpu_open(0));
    if (strcmp(argv[1], "one-slab") == 0) {
        gpu_alloc(gpu_free_bytes() / PAGE_BYTES * PAGE_BYTES - PAGE_BYTES);
        race();
    } else if (strcmp(argv[1], "managed") == 0) {
        managed_size = gpu_free_bytes() / THREADS;
        race();
    } else {
        work_beside_a_resident_kernel();
    }
    check_finish();
}
