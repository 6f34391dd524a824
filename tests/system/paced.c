/* What other threads and signal handlers do beside a call that is paced. The argument names one. */
#include "driver/support/gpu.h"

#include "common/clock.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PATIENCE (15 * SECOND)

static struct gpu first; /* `gpu` moves on to the second context */
static CUdeviceptr buffer;
static atomic_bool over;

static void *release_kernel(void *unused)
{
    MUST(cuCtxSetCurrent(first.context));
    clock_sleep(300 * MILLISECOND);
    MUST(gpu_launch(first.add, NULL, first.flag_address + 8, 8, 1));
    return unused;
}

static void context_awaits_launch(void)
{
    pthread_t thread;
    first.flag[1] = 0;
    CUcontext second = gpu_create_context();
    gpu.flag_address = first.flag_address; /* which outlives the second */
    MUST(gpu_launch(gpu.await, NULL, first.flag_address + 8, 8, PATIENCE));
    REQUIRE(pthread_create(&thread, NULL, release_kernel, NULL) == 0);
    uint64_t began = clock_now();
    MUST(cuCtxDestroy(second));
    CHECK(clock_now() < began + PATIENCE / 2);
    pthread_join(thread, NULL);
}

static void *keep_launching(void *unused)
{
    MUST(cuCtxSetCurrent(first.context));
    for (uint64_t end = clock_now() + PATIENCE; !over; over |= clock_now() > end)
        MUST(gpu_launch(first.work, NULL, first.flag_address, 8, 20 * MILLISECOND));
    return unused;
}

static void context_ends_among_waiters(void)
{
    pthread_t threads[6];
    CUcontext second = gpu_create_context();
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        REQUIRE(pthread_create(&threads[i], NULL, keep_launching, NULL) == 0);
    clock_sleep(200 * MILLISECOND);
    MUST(cuCtxDestroy(second));
    CHECK(!atomic_exchange(&over, true));
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
}

/* The test evicts it between the two lines. */
static void save_results(void)
{
    puts("ending");
    (void)fflush(stdout);
    getchar();
    uint64_t word = 0;
    CUresult status = cuMemcpyDtoH(&word, buffer, sizeof(word));
    printf("%d %s\n", status, word == kernels_pattern(1, 0) ? "intact" : "lost");
}

static void exit_on(int number)
{
    (void)number;
    exit(0); /* NOLINT(bugprone-signal-handler,cert-msc54-cpp,cert-sig30-c): as programs do */
}

static void exit_during_a_wait(void)
{
    buffer = gpu_alloc(4 * MIB);
    gpu_fill(buffer, 4 * MIB, 1);
    REQUIRE(atexit(save_results) == 0);
    signal(SIGTERM, exit_on);
    puts("launching");
    (void)fflush(stdout);
    for (;;)
        MUST(gpu_launch(gpu.work, NULL, gpu.flag_address, 8, 400 * MILLISECOND));
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    MUST(gpu_open(0));
    first = gpu;
    if (!strcmp(argv[1], "context_awaits_launch"))
        context_awaits_launch();
    else if (!strcmp(argv[1], "context_ends_among_waiters"))
        context_ends_among_waiters();
    else if (!strcmp(argv[1], "exit_during_a_wait"))
        exit_during_a_wait();
    else
        check_fail(CHECK_PLACE, "a known case");
    check_finish();
}
