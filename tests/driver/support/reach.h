/* One exercise for every way to reach the driver. It calls only what the caller looks up. */
#pragma once

#include "check.h"

/* Each entry point: its name, the suffix of its version, and that of its per-thread variant. */
#define REACH_ENTRY_POINTS(X)           \
    X(cuInit, , )                       \
    X(cuDevicePrimaryCtxRetain, , )     \
    X(cuCtxSetCurrent, , )              \
    X(cuModuleLoadData, , )             \
    X(cuModuleGetFunction, , )          \
    X(cuGraphDestroy, , )               \
    X(cuMemAlloc, _v2, )                \
    X(cuMemFree, _v2, )                 \
    X(cuMemsetD32, _v2, _ptds)          \
    X(cuMemsetD32Async, , _ptsz)        \
    X(cuMemcpyHtoD, _v2, _ptds)         \
    X(cuMemcpyDtoH, _v2, _ptds)         \
    X(cuMemcpyDtoDAsync, _v2, _ptsz)    \
    X(cuLaunchKernel, , _ptsz)          \
    X(cuStreamSynchronize, , _ptsz)     \
    X(cuStreamBeginCapture, _v2, _ptsz) \
    X(cuStreamEndCapture, , _ptsz)

/* The CUDA version to ask the resolver for: one that has exactly the signatures above. */
#define REACH_VERSION 12000

/* Finds an entry point, which the resolver knows as `name` and the loader as `symbol`. */
typedef void *reach_lookup(const char *name, const char *symbol, bool per_thread);

/* Runs with the legacy variants, then with the per-thread ones. */
void reach_exercise(const char *way, reach_lookup *lookup);

/* dlsym on the driver, which this loads. */
void *reach_dlsym(const char *symbol);
