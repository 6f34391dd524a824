#include "training.h"

#include "common/clock.h"

#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#define LARGEST_SLICE (4 * GIB)
#define WATCH_INTERVAL (500 * MICROSECOND)

static uint64_t steps_queued;
/* The GPU counts its steps in host memory, so progress is seen without a call to the driver. */
static void *counter;
static CUdeviceptr counter_address;
static atomic_bool watching;

static uint64_t slice_count(size_t size)
{
    uint64_t largest = min_u64(LARGEST_SLICE, gpu.total / 16);
    return round_up(size, largest) / largest;
}

static void add_to_slice(CUdeviceptr memory, size_t size, uint64_t slice, uint64_t value)
{
    uint64_t words = size / 8, count = slice_count(size);
    uint64_t first = words * slice / count, end = words * (slice + 1) / count;
    MUST(gpu_launch(gpu.add, NULL, memory + 8 * first, 8 * (end - first), value));
}

static void reset_counter(void)
{
    if (!counter) {
        MUST(cuMemHostAlloc(&counter, sizeof(uint64_t), CU_MEMHOSTALLOC_DEVICEMAP));
        MUST(cuMemHostGetDevicePointer(&counter_address, counter, 0));
    }
    *(uint64_t *)counter = 0;
}

/* The GPU writes it meanwhile: that race is the point. */
__attribute__((no_sanitize("thread"))) static uint64_t read_counter(void)
{
    return *(volatile uint64_t *)counter;
}

static void queue_step(CUdeviceptr memory, size_t size)
{
    add_to_slice(memory, size, steps_queued++ % slice_count(size), 1);
    MUST(gpu_launch(gpu.add, NULL, counter_address, sizeof(uint64_t), 1));
}

void training_steps(CUdeviceptr memory, size_t size, uint64_t count)
{
    reset_counter();
    for (uint64_t step = 0; step < count; step++)
        queue_step(memory, size);
    MUST(cuStreamSynchronize(NULL));
}

static void *watch(void *log)
{
    for (uint64_t logged = 0; watching; clock_sleep(WATCH_INTERVAL)) {
        for (uint64_t done = read_counter(); logged < done; logged++)
            fprintf(log, "%" PRIu64 "\n", clock_now());
        fflush(log);
    }
    return NULL;
}

static bool input_within(uint64_t duration)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    struct timespec patience = clock_timespec(duration);
    return ppoll(&input, 1, &patience, NULL) > 0;
}

void training_run(CUdeviceptr memory, size_t size, struct training_plan plan, const char *log)
{
    FILE *file = fopen(log, "ae");
    REQUIRE(file && plan.batch > 0);
    reset_counter();
    watching = true;
    pthread_t watcher;
    REQUIRE(pthread_create(&watcher, NULL, watch, file) == 0);

    for (uint64_t step = 1;; step++) {
        queue_step(memory, size);
        bool rests = plan.phase && step % plan.phase == 0;
        if (rests || step % plan.batch == 0)
            MUST(cuStreamSynchronize(NULL));
        if (input_within(rests ? plan.rest : 0))
            break;
    }
    MUST(cuStreamSynchronize(NULL));
    watching = false;
    pthread_join(watcher, NULL);
    fclose(file);
}

void training_undo(CUdeviceptr memory, size_t size)
{
    uint64_t count = slice_count(size);
    for (uint64_t slice = 0; slice < min_u64(count, steps_queued); slice++)
        add_to_slice(memory, size, slice, -(round_up(steps_queued - slice, count) / count));
    steps_queued = 0;
}
