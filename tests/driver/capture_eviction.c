/* An eviction that is wanted during a capture waits for its end, and does not ruin it. */
#include "support/gpu.h"
#include "support/self.h"

int main(void)
{
    MUST(gpu_open(0));
    CUstream stream = gpu_stream();
    CUdeviceptr counter = gpu_alloc(8);
    for (CUstreamCaptureMode mode = 0; mode <= CU_STREAM_CAPTURE_MODE_RELAXED; mode++) {
        check_case("mode %d", mode);
        OK(cuMemsetD32Async(counter, 0, 2, stream));
        OK(cuStreamSynchronize(stream));
        self_evict();
        MUST(cuStreamBeginCapture(stream, mode));
        OK(gpu_launch(gpu.add, stream, counter, 8, 1));
        pid_t eviction = self_evict_begin();
        clock_sleep(eviction ? 150 * MILLISECOND : 0);
        OK(gpu_launch(gpu.add, stream, counter, 8, 10));
        CUgraph graph;
        bool captured = OK(cuStreamEndCapture(stream, &graph));
        CHECK(self_evict_end(eviction));
        self_check_swapped();
        if (!captured)
            continue;

        CUgraphExec replay;
        MUST(cuGraphInstantiate(&replay, graph, 0));
        OK(cuGraphLaunch(replay, stream));
        OK(cuStreamSynchronize(stream));
        EQUAL(gpu_read(counter), 11);
    }
    check_finish();
}
