/* A buffer on the GPU, which the test evicts at each pause. A failure ends the program. */
#pragma once

#include "common/base.h"

#include <cuda.h>

#define BUFFER_BYTES (8 * MIB)
#define NEED(condition) ((condition) ? (void)0 : buffer_fail(#condition))

/* Finds an entry point of CUDA 13.0 by its plain name or by its symbol. */
typedef void *buffer_lookup(const char *name, const char *symbol);

_Noreturn void buffer_fail(const char *what);

/* Starts CUDA, and fills the buffer. */
CUdeviceptr buffer_make(buffer_lookup *lookup);

/* Prints "ready", and waits for a line. */
void buffer_pause(void);

void buffer_read(buffer_lookup *lookup, void *out, CUdeviceptr from, size_t size);
/* The end of the buffer must be as it was made. */
void buffer_verify(buffer_lookup *lookup, CUdeviceptr buffer);
