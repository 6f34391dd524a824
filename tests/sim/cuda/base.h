/* What every file of the simulated libcuda.so.1 uses: the driver's declarations and small helpers.
 */
#pragma once

/* Declares every variant of each call under its exported name. */
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>

#include "common/scale.h"
#include "machine.h"

#include <string.h>
#include <sys/queue.h>

/* Returns from the caller if the call fails. */
#define TRY(call)                   \
    do {                            \
        CUresult tried_ = (call);   \
        if (tried_ != CUDA_SUCCESS) \
            return tried_;          \
    } while (0)

#define REQUIRE_OR(condition, failure) \
    do {                               \
        if (!(condition))              \
            return (failure);          \
    } while (0)

#define REQUIRE(condition) REQUIRE_OR(condition, CUDA_ERROR_INVALID_VALUE)

/* The simulator's own bookkeeping aborts without memory, so that it never fakes a driver error. */
static inline void *must(void *allocated)
{
    if (!allocated)
        abort();
    return allocated;
}

#define NEW(type) ((type *)must(calloc(1, sizeof(type))))
