/* Uses the GPU in the way that its first argument names, with pauses for evictions. */
#include "buffer.h"
#include "mock.h"

#include <dlfcn.h>
#include <string.h>

static void *library;
static __typeof__(cuGetProcAddress_v2) *resolver;

static void *by_dlsym(const char *name, const char *symbol)
{
    (void)name;
    void *address = dlsym(library, symbol);
    NEED(address);
    return address;
}

static void *resolve(const char *name, int version)
{
    void *address = NULL;
    NEED(resolver(name, &address, version, 0, NULL) == CUDA_SUCCESS && address);
    return address;
}

static void *by_resolver(const char *name, const char *symbol)
{
    (void)symbol;
    return resolve(name, 13000);
}

static void open_library(const char *file)
{
    library = dlopen(file, RTLD_NOW);
    NEED(library);
}

/* The file is the driver, or libcotenant.so itself. Its memory outlives the first handle. */
static void reopen(const char *file)
{
    for (int i = 0; i < 3; i++) {
        open_library(file);
        NEED(dlclose(library) == 0);
    }
    open_library(file);
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL);
    NEED(driver);
    resolver = by_dlsym(NULL, "cuGetProcAddress_v2");
    CUdeviceptr buffer = buffer_make(by_resolver);
    NEED(dlclose(library) == 0 && dlclose(driver) == 0);
    buffer_pause();
    open_library(file);
    buffer_verify(by_dlsym, buffer);
}

/* As the CUDA runtime does it: the resolver through itself, before cuInit. */
static CUdeviceptr start_by_resolver(void)
{
    open_library("libcuda.so.1");
    resolver = by_dlsym(NULL, "cuGetProcAddress_v2");
    resolver = resolve("cuGetProcAddress", 12000);
    CUdeviceptr buffer = buffer_make(by_resolver);
    buffer_pause();
    buffer_verify(by_resolver, buffer);
    return buffer;
}

static void call_newer(mock_newer_call *call, CUdeviceptr buffer, int seed)
{
    struct mock_arguments sent, seen;
    int64_t *i = sent.integers;
    double *r = sent.reals;
    for (int n = 0; n < (int)COUNT_OF(sent.integers); n++)
        i[n] = n == 1 || n == 9 ? -seed - n : (int64_t)(seed + n) * 0x10203040506;
    for (int n = 0; n < (int)COUNT_OF(sent.reals); n++)
        r[n] = n == 1 ? seed + 0.25 : (seed + n) / 7.0;
    buffer_pause();
    NEED(call(buffer, i[0], r[0], (int32_t)i[1], (float)r[1], i[2], r[2], i[3], r[3], i[4], r[4],
              i[5], r[5], i[6], r[6], i[7], r[7], i[8], r[8], (int32_t)i[9], i[10]) == 0);
    buffer_read(by_dlsym, &seen, buffer, sizeof(seen));
    for (size_t n = 0; n < COUNT_OF(sent.integers); n++)
        NEED(seen.integers[n] == i[n]);
    for (size_t n = 0; n < COUNT_OF(sent.reals); n++)
        NEED(seen.reals[n] == r[n]);
}

static void call_newer_each_way(void)
{
    CUdeviceptr buffer = start_by_resolver();
    call_newer(by_dlsym(NULL, "cuNewerCall"), buffer, 100);
    call_newer(resolve("cuNewerCall", MOCK_FUTURE), buffer, 200);
    /* New variants of calls that pass through, and that are handled. */
    call_newer(resolve("cuCtxGetDevice", MOCK_FUTURE), buffer, 300);
    call_newer(resolve("cuMemAlloc", MOCK_FUTURE), buffer, 400);
}

int main(int argc, char **argv)
{
    const char *way = argc > 1 ? argv[1] : "";
    if (strcmp(way, "resolver") == 0) {
        start_by_resolver();
    } else if (strcmp(way, "newer") == 0) {
        call_newer_each_way();
    } else if (strcmp(way, "reopen") == 0 && argc == 3) {
        reopen(argv[2]);
    } else if (strcmp(way, "plugin") == 0 && argc == 3) {
        open_library(argv[2]);
        buffer_pause();
        NEED(dlclose(library) == 0);
    } else {
        NEED(strcmp(way, "pause") == 0);
        buffer_pause();
    }
    return 0;
}
