/* The program's live contexts. Our copies run in them, since one of our own would cost 500 MiB. */
#pragma once

#include "preload/memory/heap.h"
#include "preload/memory/memory.h"

/* Copies queued ahead on one GPU. With 16 or fewer coded ones, the link waits for the unmapping. */
#define CONTEXT_COPY_DEPTH 32

/* Streams for coded copies. */
#define CONTEXT_LANES 2

/* Events that are kept for the next fence. */
#define CONTEXT_SPARE_EVENTS 256

struct context {
    CUcontext handle;
    bool primary;
    unsigned retains; /* of a primary context, as far as we have seen them */
    struct heap heap;
    struct context *_Atomic next;

    /* Ours, and gone with the context. Made early, because later the card may be full. */
    bool equipped;
    CUstream stream;
    CUevent copied[CONTEXT_COPY_DEPTH];
    CUevent drained;
    CUevent spare_events[CONTEXT_SPARE_EVENTS];
    size_t spare_count;

    /* The same, but made at first use. */
    CUmodule scan_module;
    CUfunction scan_kernel;
    struct scan_buffer *scan_buffer;
    bool cannot_scan;
    CUmodule codec_module;
    CUstream lanes[CONTEXT_LANES];
    struct coder *coder;
    bool cannot_code;
    CUdeviceptr staging; /* residency/staging.c owns it */
    bool keeps_staging;
    struct flight *_Atomic flight; /* see pace/flight.h; from malloc */
};

/*
 * Keeps every context alive, and the list walkable, without the memory lock: for calls that wait
 * for the program's work. Taken before the memory lock.
 */
void context_keep(void);
/* For a launch: a context's end waits for its kernels, and one of them may wait for that launch. */
bool context_try_keep(void);
void context_keep_none(void); /* for whoever destroys one */
void context_let_go(void);

struct context *context_first(void);
struct context *context_find(CUcontext handle);
struct context *context_primary(int gpu);

/* One that has the codec if there is any, since a full card may have no room to load it again. */
struct context *context_any_on(int gpu);

/* NULL if the host is out of memory. */
struct context *context_add(CUcontext handle, int gpu, bool primary);

/* Its allocations must be gone, and the caller must be in context_keep_none. */
void context_remove(struct context *context);

/* The one that owns what this thread allocates. NULL if that is for the driver to deal with. */
struct context *context_current(void);

/* Makes the stream and events, if that failed when the context was added. */
CUresult context_equip(struct context *context);

/* Makes a context of `gpu` current for our copies, retaining the primary one if there is none. */
CUresult context_for_copies(int gpu, struct context **context);

/* Waits for our copies. Even when that fails, none of them is still under way afterwards. */
CUresult context_await_copies(const struct context *context);
CUresult context_await_stream(CUstream stream);

/* Whether it has outlived a failure, so that the same step may succeed later. */
bool context_may_retry(const struct context *context);

/* Waits for the program's work, and leaves the context current. Not under the memory lock. */
CUresult context_synchronise(const struct context *context);

CUresult context_lend_event(struct context *context, CUevent *event);
void context_return_event(struct context *context, CUevent event);
