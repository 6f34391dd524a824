#include "stream.h"

#include "capture.h"
#include "common/clock.h"
#include "entry.h"
#include "pool.h"

#define GREATEST_PRIORITY (-5)
#define QUEUE_DEPTH 1024
#define POLL_INTERVAL (50 * MICROSECOND)

CUresult stream_find(CUstream *stream)
{
    if (!*stream)
        *stream = entry_thread.per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
    if (*stream == CU_STREAM_LEGACY || *stream == CU_STREAM_PER_THREAD) {
        TRY(context_check(context_current()));
        *stream = queue_implicit(context_current(),
                                 *stream == CU_STREAM_LEGACY ? QUEUE_LEGACY : QUEUE_PER_THREAD);
    }
    REQUIRE_OR(object_find(*stream, OBJECT_STREAM), CUDA_ERROR_INVALID_HANDLE);
    return context_fault((*stream)->context);
}

CUresult stream_use(CUstream *stream)
{
    TRY(stream_find(stream));
    while ((*stream)->depth >= QUEUE_DEPTH && !(*stream)->capture) {
        TRY(queue_await((*stream)->context, STAILQ_FIRST(&(*stream)->steps)));
        TRY(stream_find(stream));
    }
    return capture_check_stream(*stream);
}

CUresult stream_submit(CUstream stream, struct work *work)
{
    CUresult result = CUDA_SUCCESS;
    if (stream->capture)
        capture_add(stream, work);
    else if (!work->prepare || (result = work->prepare(work, stream->context)) == CUDA_SUCCESS)
        step_release(queue_add(stream, work, NULL));
    work_release(work);
    return result;
}

static CUresult create(CUstream *stream, unsigned flags, int priority)
{
    REQUIRE(stream && flags <= CU_STREAM_NON_BLOCKING);
    *stream = queue_open(context_current(), QUEUE_CREATED, flags);
    (*stream)->priority = priority < GREATEST_PRIORITY ? GREATEST_PRIORITY
                          : priority > 0               ? 0
                                                       : priority;
    return CUDA_SUCCESS;
}

static CUresult destroy(CUstream stream)
{
    REQUIRE_OR(object_find(stream, OBJECT_STREAM), CUDA_ERROR_INVALID_HANDLE);
    queue_close(stream);
    return CUDA_SUCCESS;
}

DEFINE(cuStreamCreate, ENTRY_CONTEXT, (CUstream * stream, unsigned flags), create(stream, flags, 0))
DEFINE(cuStreamCreateWithPriority, ENTRY_CONTEXT, (CUstream * stream, unsigned flags, int priority),
       create(stream, flags, priority))
DEFINE_V2(cuStreamDestroy, ENTRY_PLAIN, (CUstream stream), destroy(stream))

API cuCtxGetStreamPriorityRange(int *least, int *greatest)
{
    ENTER(ENTRY_CONTEXT);
    GIVE_IF_WANTED(least, 0);
    GIVE_IF_WANTED(greatest, GREATEST_PRIORITY);
    return CUDA_SUCCESS;
}

/* The status of finding `stream`, or else that of the expression. */
#define WITH_STREAM(result) (stream_find(&stream) ?: (CUresult)(result))

DEFINE_PTSZ(cuStreamGetFlags, ENTRY_PLAIN, (CUstream stream, unsigned *flags),
            WITH_STREAM(GIVE(flags, stream->flags)))
DEFINE_PTSZ(cuStreamGetPriority, ENTRY_PLAIN, (CUstream stream, int *priority),
            WITH_STREAM(GIVE(priority, stream->priority)))
DEFINE_PTSZ(cuStreamGetId, ENTRY_PLAIN, (CUstream stream, unsigned long long *id),
            WITH_STREAM(GIVE(id, stream->id)))
DEFINE_PTSZ(cuStreamGetDevice, ENTRY_PLAIN, (CUstream stream, CUdevice *device),
            WITH_STREAM(GIVE(device, stream->context->device)))
DEFINE_PTSZ(cuStreamGetCtx, ENTRY_PLAIN, (CUstream stream, CUcontext *context),
            WITH_STREAM(GIVE(context, stream->context)))
DEFINE_PTSZ(cuStreamGetCtx_v2, ENTRY_PLAIN,
            (CUstream stream, CUcontext *context, CUgreenCtx *green),
            WITH_STREAM((GIVE_IF_WANTED(green, NULL), GIVE(context, stream->context))))

static CUresult finish(CUstream stream, bool wait)
{
    TRY(stream_find(&stream));
    TRY(capture_check_stream(stream));
    TRY(capture_forbid(stream));
    TRY(capture_check_unsafe());
    /* The legacy stream is done only when the streams that block it are. */
    struct step *step =
        stream->role == QUEUE_LEGACY ? queue_add(stream, NULL, NULL) : step_retain(stream->last);
    CUresult result = step && !step->done ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
    if (wait) {
        result = queue_await(stream->context, step);
        pool_release_idle();
    }
    step_release(step);
    return result;
}

DEFINE_PTSZ(cuStreamQuery, ENTRY_PLAIN, (CUstream stream), finish(stream, false))
DEFINE_PTSZ(cuStreamSynchronize, ENTRY_PLAIN, (CUstream stream), finish(stream, true))

struct host_call {
    struct work work;
    CUhostFn function;
    CUstreamCallback callback;
    CUstream handle;
    void *data;
};

static void run_host_call(struct work *work, struct reach *reach)
{
    const struct host_call *call = (struct host_call *)work;
    if (call->function)
        call->function(call->data);
    else
        call->callback(call->handle, context_fault(reach->context), call->data);
}

struct work *stream_host_work(CUhostFn function, void *data)
{
    struct host_call *call = work_new(sizeof(*call), CU_GRAPH_NODE_TYPE_HOST, run_host_call);
    call->function = function;
    call->data = data;
    return &call->work;
}

static CUresult launch_host(CUstream stream, CUhostFn function, void *data)
{
    REQUIRE(function);
    TRY(stream_use(&stream));
    return stream_submit(stream, stream_host_work(function, data));
}

static CUresult add_callback(CUstream handle, CUstreamCallback callback, void *data, unsigned flags)
{
    REQUIRE(callback && !flags);
    CUstream stream = handle;
    TRY(stream_use(&stream));
    TRY(capture_forbid(stream));
    struct host_call *call = (struct host_call *)stream_host_work(NULL, data);
    call->callback = callback;
    call->handle = handle;
    call->work.runs_after_fault = true;
    return stream_submit(stream, &call->work);
}

DEFINE_PTSZ(cuLaunchHostFunc, ENTRY_PLAIN, (CUstream stream, CUhostFn function, void *data),
            launch_host(stream, function, data))
DEFINE_PTSZ(cuStreamAddCallback, ENTRY_PLAIN,
            (CUstream stream, CUstreamCallback callback, void *data, unsigned flags),
            add_callback(stream, callback, data, flags))

struct word_use {
    struct work work;
    CUdeviceptr address;
    uint64_t value;
    size_t size;
    unsigned condition;
};

static void run_write(struct work *work, struct reach *reach)
{
    const struct word_use *use = (struct word_use *)work;
    void *word = space_reach(reach, use->address, use->size, SPACE_WRITE);
    if (word && use->size == sizeof(uint32_t))
        atomic_store((_Atomic uint32_t *)word, (uint32_t)use->value);
    else if (word)
        atomic_store((_Atomic uint64_t *)word, use->value);
}

static bool is_met(const struct word_use *use, void *word)
{
    bool narrow = use->size == sizeof(uint32_t);
    uint64_t seen = narrow ? *(_Atomic uint32_t *)word : *(_Atomic uint64_t *)word;
    /* Shifted to the top, a narrow word compares like a wide one. */
    unsigned shift = narrow ? 32 : 0;
    switch (use->condition) {
    case CU_STREAM_WAIT_VALUE_GEQ:
        return (int64_t)((seen - use->value) << shift) >= 0;
    case CU_STREAM_WAIT_VALUE_EQ:
        return seen == use->value;
    case CU_STREAM_WAIT_VALUE_AND:
        return seen & use->value;
    default:
        return ~(seen | use->value) << shift;
    }
}

static void run_wait(struct work *work, struct reach *reach)
{
    const struct word_use *use = (struct word_use *)work;
    void *word;
    while ((word = space_reach(reach, use->address, use->size, SPACE_READ)) && !is_met(use, word))
        clock_sleep(POLL_INTERVAL);
}

static CUresult use_word(CUstream stream, CUdeviceptr address, uint64_t value, size_t size,
                         unsigned flags, void (*run)(struct work *, struct reach *))
{
    TRY(stream_use(&stream));
    REQUIRE(address % size == 0 && space_allows(stream->context, address, size, SPACE_READ));
    struct word_use *use = work_new(sizeof(*use), CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, run);
    use->address = address;
    use->value = value;
    use->size = size;
    use->condition = flags & CU_STREAM_WAIT_VALUE_NOR;
    return stream_submit(stream, &use->work);
}

#define DEFINE_WORD(symbol, type, run)                                              \
    DEFINE_PTSZ(symbol, ENTRY_PLAIN,                                                \
                (CUstream stream, CUdeviceptr address, type value, unsigned flags), \
                use_word(stream, address, value, sizeof(value), flags, run))

DEFINE_WORD(cuStreamWriteValue32, cuuint32_t, run_write)
DEFINE_WORD(cuStreamWriteValue32_v2, cuuint32_t, run_write)
DEFINE_WORD(cuStreamWriteValue64, cuuint64_t, run_write)
DEFINE_WORD(cuStreamWriteValue64_v2, cuuint64_t, run_write)
DEFINE_WORD(cuStreamWaitValue32, cuuint32_t, run_wait)
DEFINE_WORD(cuStreamWaitValue32_v2, cuuint32_t, run_wait)
DEFINE_WORD(cuStreamWaitValue64, cuuint64_t, run_wait)
DEFINE_WORD(cuStreamWaitValue64_v2, cuuint64_t, run_wait)
