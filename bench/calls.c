#include "calls.h"

#include "measure.h"

#define LAUNCHES_A_STEP 500
#define REPLAYS_A_STEP 50
/* Few, so that the GPU's time hides little of the call's. */
#define KERNELS_A_GRAPH 4

static CUstream stream;
static CUgraphExec graph;

static void launch(uint64_t word)
{
    for (size_t i = 0; i < LAUNCHES_A_STEP; i++)
        MUST(gpu_launch(gpu.add, NULL, word, 8, 0));
    MUST(cuCtxSynchronize());
}

static void capture(CUdeviceptr word)
{
    CUgraph captured;
    stream = gpu_stream();
    MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    for (size_t i = 0; i < KERNELS_A_GRAPH; i++)
        MUST(gpu_launch(gpu.add, stream, word, 8, 0));
    MUST(cuStreamEndCapture(stream, &captured));
    MUST(cuGraphInstantiate(&graph, captured, 0));
    MUST(cuGraphDestroy(captured));
}

static void replay(uint64_t word)
{
    if (!graph)
        capture(word);
    for (size_t i = 0; i < REPLAYS_A_STEP; i++)
        MUST(cuGraphLaunch(graph, stream));
    MUST(cuStreamSynchronize(stream));
}

static void allocate_and_free(uint64_t size)
{
    MUST(cuMemFree(gpu_alloc(size)));
}

/* The first step is not timed: another process had the core and the GPU just before. */
static double burst(uint64_t duration, void (*step)(uint64_t), uint64_t argument)
{
    step(argument);
    uint64_t start = clock_now(), steps = 0;
    do {
        step(argument);
        steps++;
    } while (clock_now() - start < duration);
    return measure_since(start) / (double)steps;
}

double calls_launch(uint64_t duration, CUdeviceptr word)
{
    return burst(duration, launch, word) / LAUNCHES_A_STEP;
}

double calls_replay(uint64_t duration, CUdeviceptr word)
{
    return burst(duration, replay, word) / REPLAYS_A_STEP;
}

double calls_allocate(uint64_t duration, size_t size)
{
    return burst(duration, allocate_and_free, size);
}
