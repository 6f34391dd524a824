/* What a capture allows of stream-ordered calls on memory that is not its own. */
#include "support/gpu.h"
#include "support/self.h"

#define UNSUPPORTED CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
#define RUINED CUDA_ERROR_STREAM_CAPTURE_INVALIDATED

#define DURING(mode, call, status, end)                                                         \
    (check_case("%s capture", #mode), self_evict(),                                             \
     MUST(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_##mode)), EXPECT(status, call), \
     EXPECT(end, end_capture()))

static CUstream captured;

static CUresult end_capture(void)
{
    CUgraph graph;
    return cuStreamEndCapture(captured, &graph) ?: cuGraphDestroy(graph);
}

int main(void)
{
    MUST(gpu_open(0));
    captured = gpu_stream();
    CUstream other = gpu_stream();
    CUdeviceptr more = 0, buffer = gpu_alloc_async(MIB, captured);
    OK(gpu_launch(gpu.fill, captured, buffer, MIB, 1));
    OK(cuStreamSynchronize(captured));

    DURING(RELAXED, cuMemFreeAsync(buffer, captured), CUDA_ERROR_INVALID_VALUE, CUDA_SUCCESS);
    DURING(GLOBAL, cuMemAllocAsync(&more, MIB, other), UNSUPPORTED, RUINED);
    DURING(GLOBAL, cuMemFreeAsync(buffer, other), UNSUPPORTED, RUINED);
    DURING(GLOBAL, cuMemAlloc(&more, 65536 * GIB), UNSUPPORTED, RUINED);
    DURING(RELAXED, cuMemAlloc(&more, 65536 * GIB), CUDA_ERROR_OUT_OF_MEMORY, CUDA_SUCCESS);
    CHECK(gpu_holds(buffer, MIB, 1));
    DURING(RELAXED, cuMemAllocAsync(&more, gpu.large, other), CUDA_SUCCESS, CUDA_SUCCESS);
    DURING(RELAXED, cuMemFreeAsync(buffer, other), CUDA_SUCCESS, CUDA_SUCCESS);
    OK(cuMemFreeAsync(more, other));
    OK(cuStreamSynchronize(other));
    SELF_EXPECT(allocated, 0);
    check_finish();
}
