/* What one launch takes, and one allocation with its free for several sizes up to the given one. */
#include "measure.h"

#include <stdio.h>

#define ROUNDS 5
#define ROUND_TIME (40 * MILLISECOND)
#define LAUNCHES_A_STEP 200

static CUdeviceptr word;

static void launch(size_t count)
{
    for (size_t i = 0; i < count; i++)
        MUST(gpu_launch(gpu.add, NULL, word, 8, 1));
    MUST(cuCtxSynchronize());
}

static void allocate_and_free(size_t size)
{
    MUST(cuMemFree(gpu_alloc(size)));
}

static void measure(const char *name, void (*step)(size_t), size_t argument, size_t calls_a_step)
{
    double seconds[ROUNDS];
    step(argument);
    for (size_t round = 0; round < ROUNDS; round++) {
        uint64_t start = clock_now(), calls = 0;
        do {
            step(argument);
            calls += calls_a_step;
        } while (clock_now() - start < ROUND_TIME);
        seconds[round] = measure_since(start) / (double)calls;
    }
    measure_report(name, seconds, ROUNDS);
}

int main(int argc, char **argv)
{
    size_t largest = measure_size_argument(argc, argv);
    MUST(gpu_open(0));
    word = gpu_alloc(8);
    measure("launch", launch, LAUNCHES_A_STEP, LAUNCHES_A_STEP);

    size_t sizes[] = {4 * KIB, MIB, 20 * MIB, 128 * MIB, GIB};
    for (size_t i = 0; i < COUNT_OF(sizes) && sizes[i] <= largest; i++) {
        char name[32];
        snprintf(name, sizeof(name), "%zu", sizes[i]);
        measure(name, allocate_and_free, sizes[i], 1);
    }
    measure_finish();
}
