#include "reach.h"

#include "kernels.h"
#include "self.h"

#include <dlfcn.h>

#define BYTES (4 * MIB)

#define MEMBER(name, version, variant) __typeof__(name) *(name);
static struct {
    REACH_ENTRY_POINTS(MEMBER)
} api;

void *reach_dlsym(const char *symbol)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    REQUIRE(driver);
    return dlsym(driver, symbol);
}

static void *find(reach_lookup *lookup, bool per_thread, const char *name,
                  const char *legacy_symbol, const char *per_thread_symbol)
{
    void *address = lookup(name, per_thread ? per_thread_symbol : legacy_symbol, per_thread);
    if (!address)
        check_fail(CHECK_PLACE, name);
    return address;
}

static void find_all(reach_lookup *lookup, bool per_thread)
{
#define FIND(name, version, variant) \
    api.name = find(lookup, per_thread, #name, #name #version, #name #version #variant);
    REACH_ENTRY_POINTS(FIND)
}

static uint64_t read_word(CUdeviceptr address)
{
    uint64_t word = 0;
    OK(api.cuMemcpyDtoH(&word, address, sizeof(word)));
    return word;
}

static CUresult launch(CUfunction kernel, CUdeviceptr address, uint64_t value)
{
    uint64_t words = 1, no_flag = 0;
    void *arguments[] = {&address, &words, &value, &no_flag};
    return api.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL);
}

/* A call that slipped past the gate would meet unmapped memory. */
static void call_each_after_an_eviction(CUfunction add, CUdeviceptr buffer)
{
    uint64_t word = 40;
    self_evict();
    OK(api.cuMemsetD32(buffer, 7, BYTES / 4));
    self_evict();
    OK(api.cuMemsetD32Async(buffer + 8, 9, 2, NULL));
    self_evict();
    OK(api.cuMemcpyHtoD(buffer + 16, &word, sizeof(word)));
    self_evict();
    OK(launch(add, buffer + 16, 2));
    self_evict();
    OK(api.cuMemcpyDtoDAsync(buffer + BYTES - 8, buffer + 16, 8, NULL));
    OK(api.cuStreamSynchronize(NULL));
    self_evict();
    EQUAL(read_word(buffer), 0x700000007);
    EQUAL(read_word(buffer + 8), 0x900000009);
    EQUAL(read_word(buffer + BYTES - 8), 42);
}

/* The null stream can be captured only as the per-thread one, which tells the variants apart. */
static void check_variant(CUfunction add, CUdeviceptr buffer, bool per_thread)
{
    CUresult expected = per_thread ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (!EXPECT(expected, api.cuStreamBeginCapture(NULL, CU_STREAM_CAPTURE_MODE_GLOBAL)) ||
        !per_thread)
        return;
    CUgraph graph;
    OK(launch(add, buffer, 1));
    OK(api.cuMemsetD32Async(buffer, 0, 2, NULL));
    if (OK(api.cuStreamEndCapture(NULL, &graph)))
        OK(api.cuGraphDestroy(graph));
    EQUAL(read_word(buffer), 0x700000007);
}

void reach_exercise(const char *way, reach_lookup *lookup)
{
    for (int per_thread = 0; per_thread < 2; per_thread++) {
        check_case("%s, %s", way, per_thread ? "per-thread" : "legacy");
        find_all(lookup, per_thread);
        CUcontext context;
        CUmodule module;
        CUfunction add;
        CUdeviceptr buffer;
        MUST(api.cuInit(0));
        MUST(api.cuDevicePrimaryCtxRetain(&context, 0));
        MUST(api.cuCtxSetCurrent(context));
        MUST(api.cuModuleLoadData(&module, kernels_ptx));
        MUST(api.cuModuleGetFunction(&add, module, "add"));
        MUST(api.cuMemAlloc(&buffer, BYTES));
        SELF_EXPECT(allocated, BYTES);
        call_each_after_an_eviction(add, buffer);
        check_variant(add, buffer, per_thread);
        OK(api.cuMemFree(buffer));
        SELF_EXPECT(allocated, 0);
    }
}
