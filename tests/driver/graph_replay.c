/* A graph of memset, kernel and memcpy nodes replays after an eviction. */
#include "support/gpu.h"
#include "support/self.h"

int main(void)
{
    MUST(gpu_open(0));
    CUstream stream = gpu_stream();
    CUdeviceptr source = gpu_alloc(gpu.large), target = gpu_alloc(gpu.large);
    CUdeviceptr counter = gpu_alloc(8), zeroed = gpu_alloc(gpu.large);
    OK(cuMemsetD32(counter, 0, 2));

    CUgraph graph;
    CUgraphExec replay;
    MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuMemsetD8Async(zeroed, 0, gpu.large, stream));
    OK(gpu_launch(gpu.add, stream, zeroed, gpu.large, 7));
    OK(gpu_launch(gpu.add, stream, counter, 8, 1));
    OK(cuMemcpyDtoDAsync(target, source, gpu.large, stream));
    MUST(cuStreamEndCapture(stream, &graph));
    self_evict();
    MUST(cuGraphInstantiate(&replay, graph, 0));

    for (uint64_t round = 1; round <= 3; round++) {
        gpu_fill(source, gpu.large, round);
        self_evict();
        OK(cuGraphLaunch(replay, stream));
        OK(cuStreamSynchronize(stream));
        CHECK(gpu_holds(target, gpu.large, round));
        EQUAL(gpu_read(counter), round);
        EQUAL(gpu_read(zeroed), 7);
        EQUAL(gpu_read(zeroed + gpu.large - 8), 7);
    }
    OK(cuGraphExecDestroy(replay));
    OK(cuGraphDestroy(graph));
    check_finish();
}
