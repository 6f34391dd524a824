/* Events: a place in a stream, or in a capture. */
#include "capture.h"
#include "entry.h"
#include "pool.h"
#include "stream.h"

struct CUevent_st {
    struct object object;
    struct belonging belonging;
    unsigned flags;
    struct step *step;
    uint64_t capture; /* the id of the capture that it was last recorded in, or 0 */
    struct set frontier;
};

static void clear(CUevent event)
{
    step_release(event->step);
    event->step = NULL;
    event->capture = 0;
    set_clear(&event->frontier);
}

static void destroy(void *item)
{
    CUevent event = item;
    clear(event);
    object_remove(&event->object);
    context_disown(&event->belonging);
    free(event);
}

static CUresult check(CUevent event)
{
    REQUIRE_OR(object_find(event, OBJECT_EVENT), CUDA_ERROR_INVALID_HANDLE);
    return context_fault(event->belonging.context);
}

static CUresult check_uncaptured(CUevent event)
{
    TRY(check(event));
    return event->capture ? capture_refuse_event(event->capture) : CUDA_SUCCESS;
}

API cuEventCreate(CUevent *event, unsigned flags)
{
    ENTER(ENTRY_CONTEXT);
    REQUIRE(event && flags < 2 * CU_EVENT_INTERPROCESS);
    REQUIRE(!(flags & CU_EVENT_INTERPROCESS) || flags & CU_EVENT_DISABLE_TIMING);
    *event = NEW(struct CUevent_st);
    (*event)->flags = flags;
    object_add(&(*event)->object, OBJECT_EVENT);
    context_own(context_current(), &(*event)->belonging, *event, destroy);
    return CUDA_SUCCESS;
}

DEFINE_V2(cuEventDestroy, ENTRY_PLAIN, (CUevent event),
          object_find(event, OBJECT_EVENT) ? (destroy(event), CUDA_SUCCESS)
                                           : CUDA_ERROR_INVALID_HANDLE)

static CUresult record(CUevent event, CUstream stream, unsigned flags)
{
    TRY(check(event));
    TRY(stream_use(&stream));
    REQUIRE_OR(event->belonging.context == stream->context, CUDA_ERROR_INVALID_HANDLE);
    REQUIRE_OR(!flags, CUDA_ERROR_NOT_SUPPORTED);
    clear(event);
    if (stream->capture) {
        event->capture = capture_id(stream);
        set_merge(&event->frontier, &stream->frontier);
    } else {
        event->step = queue_add(stream, NULL, NULL);
    }
    return CUDA_SUCCESS;
}

DEFINE_PTSZ(cuEventRecord, ENTRY_PLAIN, (CUevent event, CUstream stream), record(event, stream, 0))
DEFINE_PTSZ(cuEventRecordWithFlags, ENTRY_PLAIN, (CUevent event, CUstream stream, unsigned flags),
            record(event, stream, flags))

API cuCtxRecordEvent(CUcontext context, CUevent event)
{
    ENTER(ENTRY_PLAIN);
    TRY(context_choose(&context));
    TRY(check(event));
    REQUIRE_OR(event->belonging.context == context, CUDA_ERROR_INVALID_HANDLE);
    TRY(capture_check_context(context));
    clear(event);
    event->step = queue_mark_context(context);
    return CUDA_SUCCESS;
}

static CUresult wait_in_stream(CUstream stream, CUevent event, unsigned flags)
{
    TRY(check(event));
    TRY(stream_use(&stream));
    REQUIRE_OR(!flags, CUDA_ERROR_NOT_SUPPORTED);
    if (event->capture)
        return capture_join(stream, event->capture, &event->frontier);
    if (!event->step || event->step->done)
        return CUDA_SUCCESS;
    if (capture_forbid(stream) != CUDA_SUCCESS)
        return CUDA_ERROR_STREAM_CAPTURE_ISOLATION;
    step_release(queue_add(stream, NULL, event->step));
    return CUDA_SUCCESS;
}

DEFINE_PTSZ(cuStreamWaitEvent, ENTRY_PLAIN, (CUstream stream, CUevent event, unsigned flags),
            wait_in_stream(stream, event, flags))

API cuEventQuery(CUevent event)
{
    ENTER(ENTRY_PLAIN);
    TRY(check_uncaptured(event));
    TRY(capture_check_unsafe());
    return !event->step || event->step->done ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

API cuEventSynchronize(CUevent event)
{
    ENTER(ENTRY_PLAIN);
    TRY(check_uncaptured(event));
    TRY(capture_check_unsafe());
    TRY(queue_await(event->belonging.context, event->step));
    pool_release_idle();
    return CUDA_SUCCESS;
}

static CUresult elapsed(float *milliseconds, CUevent start, CUevent end)
{
    TRY(check_uncaptured(start));
    TRY(check_uncaptured(end));
    REQUIRE_OR(start->step && end->step && !((start->flags | end->flags) & CU_EVENT_DISABLE_TIMING),
               CUDA_ERROR_INVALID_HANDLE);
    REQUIRE_OR(start->step->done && end->step->done, CUDA_ERROR_NOT_READY);
    return GIVE(milliseconds, (float)(int64_t)(end->step->done_at - start->step->done_at) / 1e6F);
}

DEFINE_V2(cuEventElapsedTime, ENTRY_PLAIN, (float *milliseconds, CUevent start, CUevent end),
          elapsed(milliseconds, start, end))
