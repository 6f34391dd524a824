/*
 * Takes memory in every way that the driver offers. It is driven as tests/system/workload.c is.
 *
 *   context GPU
 *   WAY BYTES     takes that much, or nothing; `ways` lists them
 *   give          gives back all that it has taken, and trims
 *   look          "cuda", "nvml" and "nvml_v2", each with its figures; "device_total"
 */
#include "driver/support/gpu.h"

#include <nvml.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PITCH (64 * KIB)
#define SMALL (512 * KIB)

struct piece {
    CUdeviceptr address;
    CUmemGenericAllocationHandle handle;
    CUgraphExec replay;
};

static struct piece pieces[1 << 14];
static size_t piece_count;
static CUstream stream;
static CUmemoryPool pool;

static CUresult take_plain(struct piece *piece, size_t bytes)
{
    return cuMemAlloc(&piece->address, bytes);
}

static CUresult take_pitched(struct piece *piece, size_t bytes)
{
    size_t pitch;
    return cuMemAllocPitch(&piece->address, &pitch, PITCH, bytes / PITCH, 4);
}

static CUresult take_from_default_pool(struct piece *piece, size_t bytes)
{
    return cuMemAllocAsync(&piece->address, bytes, stream);
}

static CUresult take_from_custom_pool(struct piece *piece, size_t bytes)
{
    return cuMemAllocFromPoolAsync(&piece->address, bytes, pool, stream);
}

static CUresult take_handle(struct piece *piece, size_t bytes)
{
    CUmemAllocationProp properties = gpu_properties();
    return cuMemCreate(&piece->handle, bytes, &properties, 0);
}

static CUresult take_managed(struct piece *piece, size_t bytes)
{
    return cuMemAllocManaged(&piece->address, bytes, CU_MEM_ATTACH_GLOBAL);
}

/* A graph's memory may be refused at any step. `status` is that of building it. */
static CUresult run_graph(struct piece *piece, CUgraph graph, CUresult status)
{
    if (!status)
        status = cuGraphInstantiate(&piece->replay, graph, 0);
    if (!status && (status = cuGraphLaunch(piece->replay, stream)))
        OK(cuGraphExecDestroy(piece->replay));
    OK(cuGraphDestroy(graph));
    return status;
}

static CUresult take_by_node(struct piece *piece, size_t bytes)
{
    CUgraph graph;
    CUgraphNode node;
    CUDA_MEM_ALLOC_NODE_PARAMS request = {.poolProps = gpu_pool_properties(), .bytesize = bytes};
    MUST(cuGraphCreate(&graph, 0));
    CUresult status = cuGraphAddMemAllocNode(&node, graph, NULL, 0, &request);
    piece->address = request.dptr;
    return run_graph(piece, graph, status);
}

static CUresult take_in_capture(struct piece *piece, size_t bytes)
{
    CUgraph graph;
    MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CUresult status = cuMemAllocAsync(&piece->address, bytes, stream);
    CUresult ended = cuStreamEndCapture(stream, &graph);
    if (ended)
        return status ? status : ended;
    return run_graph(piece, graph, status);
}

static const struct way {
    const char *name;
    CUresult (*take)(struct piece *piece, size_t bytes);
    size_t piece_size; /* zero: all in one */
} ways[] = {
    {"plain", take_plain, 0},
    {"small", take_plain, SMALL},
    {"pitch", take_pitched, 0},
    {"default-pool", take_from_default_pool, 0},
    {"custom-pool", take_from_custom_pool, 0},
    {"handle", take_handle, 0},
    {"graph-node", take_by_node, 0},
    {"captured", take_in_capture, 0},
    {"managed", take_managed, 0},
};

static void give_back_until(size_t count)
{
    while (piece_count > count) {
        const struct piece *piece = &pieces[--piece_count];
        OK(piece->handle ? cuMemRelease(piece->handle) : cuMemFree(piece->address));
        if (piece->replay)
            OK(cuGraphExecDestroy(piece->replay));
    }
}

static CUresult take(const struct way *way, size_t bytes)
{
    size_t before = piece_count, step = way->piece_size ? way->piece_size : bytes;
    for (size_t taken = 0; taken < bytes; taken += step) {
        REQUIRE(piece_count < COUNT_OF(pieces));
        struct piece piece = {0};
        CUresult status = way->take(&piece, step);
        if (status) {
            give_back_until(before);
            return status;
        }
        pieces[piece_count++] = piece;
    }
    return cuStreamSynchronize(stream);
}

static CUresult do_give(void)
{
    give_back_until(0);
    OK(cuCtxSynchronize());
    OK(cuMemPoolTrimTo(pool, 0));
    OK(cuMemPoolTrimTo(gpu_default_pool(), 0));
    return cuDeviceGraphMemTrim(gpu.device);
}

static CUresult do_context(int ordinal)
{
    MUST(gpu_open(ordinal));
    stream = gpu_stream();
    CUmemPoolProps properties = gpu_pool_properties();
    return cuMemPoolCreate(&pool, &properties);
}

static CUresult do_look(void)
{
    size_t free_bytes, total, device_total;
    MUST(cuMemGetInfo(&free_bytes, &total));
    MUST(cuDeviceTotalMem(&device_total, gpu.device));
    printf("\"cuda\": {\"total\": %zu, \"free\": %zu}, \"device_total\": %zu, ", total, free_bytes,
           device_total);

    nvmlDevice_t device;
    nvmlMemory_t old;
    nvmlMemory_v2_t new = {.version = nvmlMemory_v2};
    REQUIRE(!nvmlInit_v2() && !nvmlDeviceGetHandleByIndex_v2((unsigned)gpu.device, &device));
    REQUIRE(!nvmlDeviceGetMemoryInfo(device, &old) && !nvmlDeviceGetMemoryInfo_v2(device, &new));
    REQUIRE(!nvmlShutdown());
    printf("\"nvml\": {\"total\": %llu, \"free\": %llu, \"used\": %llu}, ", old.total, old.free,
           old.used);
    printf("\"nvml_v2\": {\"total\": %llu, \"free\": %llu, \"used\": %llu}, ", new.total, new.free,
           new.used);
    return CUDA_SUCCESS;
}

static CUresult carry_out(const char *verb, size_t number)
{
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        if (!strcmp(verb, ways[i].name))
            return take(&ways[i], number);
    }
    if (!strcmp(verb, "context"))
        return do_context((int)number);
    if (!strcmp(verb, "give"))
        return do_give();
    REQUIRE(!strcmp(verb, "look"));
    return do_look();
}

int main(void)
{
    char line[128];
    while (fgets(line, sizeof(line), stdin)) {
        char *rest = line + strcspn(line, " \n");
        size_t number = strtoull(rest, NULL, 10);
        *rest = '\0';
        check_case("%s", line);
        printf("{\"command\": \"%s\", ", line);
        CUresult status = carry_out(line, number);
        printf("\"status\": %d}\n", status);
        fflush(stdout);
    }
    check_finish();
}
