#include "preload/pace/flight.h"

#include "common/clock.h"
#include "common/log.h"
#include "preload/capture.h"
#include "preload/residency/drain.h"
#include "preload/tenant/contenders.h"
#include "preload/tenant/gate.h"
#include "preload/thread.h"

#include <stdlib.h>

static bool can_mark(void)
{
    static atomic_bool told;
    if (drain_can_mark())
        return true;
    if ((gate.attention & GATE_CONTENDING) && !atomic_exchange(&told, true))
        log_warn("priorities, shares and caps do not apply to this program's compute: they need a "
                 "driver for CUDA 12.5 or later");
    return false;
}

static struct flight *find_or_make(void)
{
    CUcontext handle = NULL;
    DRIVER(cuCtxGetCurrent)(&handle);
    struct context *context = context_find(handle);
    if (!context || context->flight || !can_mark())
        return context ? context->flight : NULL;
    struct flight *flight = calloc(1, sizeof(*flight)), *none = NULL;
    if (!flight)
        return NULL;
    flight->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    flight->context = handle;
    flight->gpu = context->heap.gpu;
    if (!atomic_compare_exchange_strong(&context->flight, &none, flight))
        free(flight);
    return context->flight;
}

struct flight *flight_take(void)
{
    if (!context_try_keep())
        return NULL;
    struct flight *flight = find_or_make();
    if (flight)
        thread_lock(&flight->lock);
    else
        context_let_go();
    return flight;
}

void flight_let_go(struct flight *flight)
{
    thread_unlock(&flight->lock);
    context_let_go();
}

static bool mark(CUcontext context, CUevent *event)
{
    if (!*event && DRIVER(cuEventCreate)(event, CU_EVENT_DISABLE_TIMING)) {
        *event = NULL;
        return false;
    }
    capture_hold();
    bool marked = !capture_any_open() && !DRIVER(cuCtxRecordEvent)(context, *event);
    capture_let_go();
    return marked;
}

void flight_close(struct flight *flight)
{
    struct batches *batches = &flight->batches;
    if (batches->open.calls == 0 || batches->pending == BATCHES_MARKED)
        return;
    /* Work that cannot be followed, beside a capture or in a dead context, must hold nobody up. */
    if (!capture_any_open() && mark(flight->context, &flight->marks[batches->pending]))
        batches_close(batches, clock_now());
    else
        batches->open = (struct batch){0};
}

void flight_poll(struct flight *flight, bool just_now)
{
    struct batches *batches = &flight->batches;
    while (batches->pending > 0) {
        CUevent oldest = flight->marks[0];
        uint64_t asked_at = clock_now();
        if (DRIVER(cuEventQuery)(oldest) == CUDA_ERROR_NOT_READY) {
            batches_note_busy(batches, asked_at);
            return;
        }
        batches_note_end(batches, just_now && batches->pending == 1, clock_now());
        for (size_t i = 0; i < BATCHES_MARKED; i++)
            flight->marks[i] = i + 1 < BATCHES_MARKED ? flight->marks[i + 1] : oldest;
    }
}

void flight_show(struct flight *flight, uint64_t now)
{
    if (gate.attention & GATE_CONTENDING) {
        struct contenders_card card = contenders_lock(flight->gpu);
        if (card.shows)
            compute_note_work(card.view, card.number, flight->batches.worked,
                              !batches_are_idle(&flight->batches), now);
        contenders_unlock();
    }
    flight->batches.worked = 0;
}
