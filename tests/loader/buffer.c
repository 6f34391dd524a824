#include "buffer.h"

#include <stdio.h>
#include <stdlib.h>

#define PATTERN 0x600dcafeU

/* cuda.h turns `name` into its symbol on the way to QUOTE. */
#define QUOTE(symbol) #symbol
#define CALL(name, ...) \
    NEED(((__typeof__(name) *)lookup(#name, QUOTE(name)))(__VA_ARGS__) == CUDA_SUCCESS)

void buffer_fail(const char *what)
{
    fprintf(stderr, "failed: %s\n", what);
    exit(1);
}

CUdeviceptr buffer_make(buffer_lookup *lookup)
{
    CUcontext context;
    CUdeviceptr buffer;
    CALL(cuInit, 0);
    CALL(cuDevicePrimaryCtxRetain, &context, 0);
    CALL(cuCtxSetCurrent, context);
    CALL(cuMemAlloc, &buffer, BUFFER_BYTES);
    CALL(cuMemsetD32, buffer, PATTERN, BUFFER_BYTES / 4);
    return buffer;
}

void buffer_pause(void)
{
    puts("ready");
    fflush(stdout);
    getchar();
}

void buffer_read(buffer_lookup *lookup, void *out, CUdeviceptr from, size_t size)
{
    CALL(cuMemcpyDtoH, out, from, size);
}

void buffer_verify(buffer_lookup *lookup, CUdeviceptr buffer)
{
    uint32_t word = 0;
    buffer_read(lookup, &word, buffer + BUFFER_BYTES - sizeof(word), sizeof(word));
    NEED(word == PATTERN);
}
