/* cuMemAlloc and cuMemFree during a capture are allowed or refused by its mode and thread. */
#include "support/gpu.h"
#include "support/self.h"

#include <pthread.h>

enum caller {
    SAME_THREAD,
    OTHER_THREAD,
    RELAXED_THREAD,
};

static struct {
    CUstreamCaptureMode mode;
    enum caller caller;
    bool frees;
    size_t size;
    CUdeviceptr buffer;
    CUresult status;
} trial;

static bool allowed(void)
{
    return trial.mode == CU_STREAM_CAPTURE_MODE_RELAXED || trial.caller == RELAXED_THREAD ||
           (trial.mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL && trial.caller == OTHER_THREAD);
}

static void *call(void *unused)
{
    CUstreamCaptureMode relaxed = CU_STREAM_CAPTURE_MODE_RELAXED;
    if (trial.caller != SAME_THREAD)
        OK(cuCtxSetCurrent(gpu.context));
    if (trial.caller == RELAXED_THREAD)
        OK(cuThreadExchangeStreamCaptureMode(&relaxed));
    check_enter(trial.frees ? "cuMemFree" : "cuMemAlloc");
    trial.status = trial.frees ? cuMemFree(trial.buffer) : cuMemAlloc(&trial.buffer, trial.size);
    return unused;
}

static void run_trial(CUdeviceptr counter)
{
    static const char *const modes[] = {"global", "thread-local", "relaxed"};
    static const char *const callers[] = {"same", "other", "other, relaxed"};
    check_case("%s capture, %s thread, %s of %zu", modes[trial.mode], callers[trial.caller],
               trial.frees ? "free" : "allocation", trial.size);
    trial.buffer = trial.frees ? gpu_alloc(trial.size) : 0;
    CUstream stream = gpu_stream();
    MUST(cuStreamBeginCapture(stream, trial.mode));
    OK(gpu_launch(gpu.add, stream, counter, 8, 1));
    if (trial.caller == SAME_THREAD) {
        call(NULL);
    } else {
        pthread_t thread;
        REQUIRE(pthread_create(&thread, NULL, call, NULL) == 0);
        pthread_join(thread, NULL);
    }

    CUgraph graph;
    CUresult ended = cuStreamEndCapture(stream, &graph);
    EQUAL(trial.status, allowed() ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    EQUAL(ended, allowed() ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    if (ended == CUDA_SUCCESS)
        OK(cuGraphDestroy(graph));
    OK(cuStreamDestroy(stream));

    bool still_allocated = trial.frees == (trial.status != CUDA_SUCCESS);
    if (still_allocated) {
        gpu_fill(trial.buffer, trial.size, 1);
        OK(cuMemFree(trial.buffer));
    }
}

int main(void)
{
    MUST(gpu_open(0));
    CUdeviceptr counter = gpu_alloc(8);
    for (trial.mode = 0; trial.mode <= CU_STREAM_CAPTURE_MODE_RELAXED; trial.mode++) {
        for (trial.caller = SAME_THREAD; trial.caller <= RELAXED_THREAD; trial.caller++) {
            self_evict(); /* takes all room away, so that the large one has to ask for it */
            for (int kind = 0; kind < 4; kind++) {
                trial.frees = kind & 1;
                trial.size = kind & 2 ? KIB : gpu.large;
                run_trial(counter);
            }
        }
    }
    check_finish();
}
