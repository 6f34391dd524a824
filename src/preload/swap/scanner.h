/* Runs the kernel of the page scan over mapped extents. Needs the memory lock. */
#pragma once

#include "preload/memory/context.h"
#include "preload/swap/plan.h"
#include "preload/swap/scan_kernel.h"

struct scanning {
    size_t stride; /* 1: every patch */
    /*
     * Only `bits` of a print then means anything. Such a scan takes no device memory, and once the
     * kernel is loaded it waits for no work of the program. Any other needs a drained tenant.
     */
    bool keyless;
    bool (*wants)(const struct extent *extent);
    void (*take)(struct extent *extent, const struct scan_print *prints, size_t count);
};

/* After a failure some extents have been taken and some not. Changes the thread's context. */
CUresult scanner_run(const struct plan *plan, const struct scanning *how);

/* Loads the kernel, which may wait for the program's work. */
CUresult scanner_load(int gpu, struct context **context);

static inline size_t scan_patches(const struct extent *extent)
{
    return extent->size / SCAN_PATCH_BYTES;
}

static inline uint64_t scan_written(const struct scan_print *prints, size_t count)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += prints[i].bits ? SCAN_PATCH_BYTES : 0;
    return bytes;
}
