/* A library that uses the GPU in its constructor, and again in its destructor. */
#include "buffer.h"

#include <dlfcn.h>

static CUdeviceptr buffer;

static void *in_own_scope(const char *name, const char *symbol)
{
    (void)name;
    void *address = dlsym(RTLD_DEFAULT, symbol);
    NEED(address);
    return address;
}

/* Under dlopen, the loader's lock is held all through the eviction and the swap-in. */
__attribute__((constructor)) static void begin(void)
{
    NEED(cuInit(0) == CUDA_SUCCESS);
    buffer = buffer_make(in_own_scope);
    buffer_pause();
    buffer_verify(in_own_scope, buffer);
}

/* The program was evicted just before this. */
__attribute__((destructor)) static void end(void)
{
    buffer_verify(in_own_scope, buffer);
    NEED(cuMemFree(buffer) == CUDA_SUCCESS);
}
