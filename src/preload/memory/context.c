#include "preload/memory/context.h"

#include "common/clock.h"
#include "preload/device.h"
#include "preload/tenant/accounts.h"
#include "preload/thread.h"

static pthread_rwlock_t lifetime = PTHREAD_RWLOCK_INITIALIZER;
static struct context *_Atomic first;
static CUcontext primary_handles[MAX_GPUS]; /* they outlive a reset */

void context_keep(void)
{
    thread_locks++;
    pthread_rwlock_rdlock(&lifetime);
}

bool context_try_keep(void)
{
    thread_locks++;
    bool kept = pthread_rwlock_tryrdlock(&lifetime) == 0;
    thread_locks -= !kept;
    return kept;
}

void context_keep_none(void)
{
    thread_locks++;
    pthread_rwlock_wrlock(&lifetime);
}

void context_let_go(void)
{
    pthread_rwlock_unlock(&lifetime);
    thread_locks--;
}

struct context *context_first(void)
{
    return first;
}

struct context *context_find(CUcontext handle)
{
    struct context *context = first;
    while (context && context->handle != handle)
        context = context->next;
    return context;
}

struct context *context_primary(int gpu)
{
    struct context *context = first;
    while (context && !(context->primary && context->heap.gpu == gpu))
        context = context->next;
    return context;
}

static CUresult make_event(CUevent *event)
{
    return *event ? CUDA_SUCCESS : DRIVER(cuEventCreate)(event, CU_EVENT_DISABLE_TIMING);
}

CUresult context_equip(struct context *context)
{
    if (context->equipped)
        return CUDA_SUCCESS;
    struct driver_thread before = driver_borrow_thread();
    CUresult result = DRIVER(cuCtxSetCurrent)(context->handle);
    if (!result && !context->stream)
        result = DRIVER(cuStreamCreate)(&context->stream, CU_STREAM_NON_BLOCKING);
    for (size_t i = 0; !result && i < CONTEXT_COPY_DEPTH; i++)
        result = make_event(&context->copied[i]);
    if (!result)
        result = make_event(&context->drained);
    driver_return_thread(before);
    context->equipped = result == CUDA_SUCCESS;
    return result;
}

struct context *context_add(CUcontext handle, int gpu, bool primary)
{
    INVARIANT(memory_is_locked());
    struct context *context = calloc(1, sizeof(*context));
    if (!context)
        return NULL;
    context->handle = handle;
    context->heap = (struct heap){.gpu = gpu, .context = handle};
    context->primary = primary;
    context->next = first;
    if (primary)
        primary_handles[gpu] = handle;
    context_equip(context);
    first = context;
    accounts_note((struct accounts_change){.gpu = gpu, .contexts = 1});
    return context;
}

void context_remove(struct context *context)
{
    struct context *_Atomic *place = &first;
    while (*place != context)
        place = &(*place)->next;
    *place = context->next;
    accounts_note((struct accounts_change){.gpu = context->heap.gpu, .contexts = -1});
    free(context->flight);
    free(context);
}

static CUresult retain_primary(int gpu, struct context **context)
{
    CUcontext handle;
    CUresult result = DRIVER(cuDevicePrimaryCtxRetain)(&handle, gpu);
    if (result)
        return result;
    *context = context_add(handle, gpu, true);
    if (*context)
        return CUDA_SUCCESS;
    DRIVER(cuDevicePrimaryCtxRelease_v2)(gpu);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

/* Without creating it: NULL unless it is active. */
static struct context *find_primary(int gpu)
{
    struct context *context = context_primary(gpu);
    unsigned flags;
    int active = 0;
    if (!context && !DRIVER(cuDevicePrimaryCtxGetState)(gpu, &flags, &active) && active &&
        !retain_primary(gpu, &context))
        DRIVER(cuDevicePrimaryCtxRelease_v2)(gpu);
    return context;
}

/* A current context that we did not see made: by a private call, for graphics, or a green one. */
static struct context *meet(CUcontext handle)
{
    CUdevice gpu;
    if (DRIVER(cuCtxGetDevice)(&gpu) || gpu >= device_count)
        return NULL;
    struct context *primary = find_primary(gpu);
    CUgreenCtx green = NULL;
    DRIVER(cuStreamGetGreenCtx)(CU_STREAM_LEGACY, &green);
    if (green || handle == primary_handles[gpu])
        return primary;
    return context_add(handle, gpu, false);
}

struct context *context_current(void)
{
    CUcontext handle = NULL;
    if (DRIVER(cuCtxGetCurrent)(&handle) || !handle)
        return NULL;
    struct context *context = context_find(handle);
    return context ? context : meet(handle);
}

struct context *context_any_on(int gpu)
{
    struct context *found = NULL;
    for (struct context *context = first; context; context = context->next)
        if (context->heap.gpu == gpu && (!found || (context->coder && !found->coder)))
            found = context;
    return found;
}

CUresult context_for_copies(int gpu, struct context **context)
{
    INVARIANT(memory_is_locked());
    *context = context_any_on(gpu);
    CUresult result = *context ? context_equip(*context) : retain_primary(gpu, context);
    return result ? result : DRIVER(cuCtxSetCurrent)((*context)->handle);
}

static CUresult await_idle_or_dead(CUstream stream)
{
    CUresult result;
    while ((result = DRIVER(cuStreamQuery)(stream)) == CUDA_ERROR_NOT_READY)
        clock_sleep(MILLISECOND);
    return result;
}

bool context_may_retry(const struct context *context)
{
    return context && await_idle_or_dead(context->stream) == CUDA_SUCCESS;
}

CUresult context_await_stream(CUstream stream)
{
    CUresult result = DRIVER(cuStreamSynchronize)(stream);
    if (result)
        await_idle_or_dead(stream);
    return result;
}

CUresult context_await_copies(const struct context *context)
{
    CUresult result = context_await_stream(context->stream);
    for (size_t i = 0; context->coder && i < CONTEXT_LANES; i++) {
        CUresult own = context_await_stream(context->lanes[i]);
        result = result ? result : own;
    }
    return result;
}

CUresult context_synchronise(const struct context *context)
{
    CUresult result = DRIVER(cuCtxSetCurrent)(context->handle);
    return result ? result : DRIVER(cuCtxSynchronize)();
}

CUresult context_lend_event(struct context *context, CUevent *event)
{
    *event = context->spare_count > 0 ? context->spare_events[--context->spare_count] : NULL;
    if (*event)
        return CUDA_SUCCESS;
    struct driver_thread before = driver_borrow_thread();
    CUresult result = DRIVER(cuCtxSetCurrent)(context->handle);
    if (result || (result = make_event(event)))
        *event = NULL;
    driver_return_thread(before);
    return result;
}

void context_return_event(struct context *context, CUevent event)
{
    if (context->spare_count < CONTEXT_SPARE_EVENTS)
        context->spare_events[context->spare_count++] = event;
    else
        DRIVER(cuEventDestroy_v2)(event);
}
