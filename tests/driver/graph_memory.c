/* A graph's own memory works, is counted as overhead, keeps its data and can be freed. */
#include "support/gpu.h"
#include "support/self.h"

static CUstream stream;
static CUdeviceptr source, target;

static CUgraphExec instantiate(CUgraph graph)
{
    CUgraphExec replay;
    MUST(cuGraphInstantiate(&replay, graph, 0));
    return replay;
}

static void run(CUgraphExec replay)
{
    self_evict();
    OK(cuGraphLaunch(replay, stream));
    OK(cuStreamSynchronize(stream));
}

/* Nothing is checked where the overhead is unknown. */
static void check_overhead_grew(uint64_t before)
{
    uint64_t deadline = clock_now() + 3 * SECOND;
    while (before && self_status().overhead < before + gpu.large && clock_now() < deadline)
        clock_sleep(10 * MILLISECOND);
    CHECK(!before || self_status().overhead >= before + gpu.large);
}

static void allocation_node(void)
{
    check_case("allocation node");
    uint64_t overhead = self_status().overhead;
    CUgraph graph;
    CUgraphNode node;
    CUDA_MEM_ALLOC_NODE_PARAMS request = {.poolProps = gpu_pool_properties(),
                                          .bytesize = gpu.large};
    MUST(cuGraphCreate(&graph, 0));
    MUST(cuGraphAddMemAllocNode(&node, graph, NULL, 0, &request));
    CUgraphExec replay = instantiate(graph);
    for (uint64_t round = 0; round < 2; round++) {
        run(replay);
        gpu_fill(request.dptr, gpu.large, round);
        check_overhead_grew(overhead);
        self_evict();
        CHECK(gpu_holds(request.dptr, gpu.large, round));
        OK(round ? cuMemFree(request.dptr) : cuMemFreeAsync(request.dptr, stream));
    }
    OK(cuGraphExecDestroy(replay));
    OK(cuGraphDestroy(graph));
}

static void captured(bool freed_inside)
{
    check_case("captured, freed %s", freed_inside ? "inside" : "outside");
    CUgraph graph;
    MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CUdeviceptr own = gpu_alloc_async(gpu.large, stream);
    OK(cuMemcpyDtoDAsync(own, source, gpu.large, stream));
    OK(cuMemcpyDtoDAsync(target, own, gpu.large, stream));
    if (freed_inside)
        OK(cuMemFreeAsync(own, stream));
    MUST(cuStreamEndCapture(stream, &graph));
    CUgraphExec replay = instantiate(graph);
    for (uint64_t seed = 10 + 2 * (uint64_t)freed_inside, end = seed + 2; seed < end; seed++) {
        gpu_fill(source, gpu.large, seed);
        run(replay);
        self_evict();
        CHECK(gpu_holds(target, gpu.large, seed));
        if (!freed_inside && CHECK(gpu_holds(own, gpu.large, seed)))
            OK(cuMemFreeAsync(own, stream));
    }
    OK(cuGraphExecDestroy(replay));
    OK(cuGraphDestroy(graph));
}

int main(void)
{
    MUST(gpu_open(0));
    stream = gpu_stream();
    source = gpu_alloc(gpu.large);
    target = gpu_alloc(gpu.large);
    self_evict();
    allocation_node();
    captured(false);
    captured(true);

    check_case("trimmed");
    cuuint64_t reserved = 1;
    OK(cuCtxSynchronize());
    OK(cuDeviceGraphMemTrim(gpu.device));
    OK(cuDeviceGetGraphMemAttribute(gpu.device, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &reserved));
    EQUAL(reserved, 0);
    SELF_EXPECT(allocated, 2 * gpu.large);
    check_finish();
}
