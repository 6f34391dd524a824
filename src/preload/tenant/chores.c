#include "preload/tenant/chores.h"

#include "preload/capture.h"
#include "preload/gate.h"
#include "preload/memory/usage.h"
#include "preload/room/room.h"
#include "preload/swap/drain.h"
#include "preload/swap/heat.h"
#include "preload/swap/spill.h"
#include "preload/swap/survey.h"
#include "preload/tenant/arguments.h"

/* Well short of the silence after which the daemon takes a tenant for stuck. */
#define DRAIN_TIME (2 * SECOND)

#define SURVEY_PERIOD (250 * MILLISECOND)
#define LOOK_PERIOD (500 * MILLISECOND)

/* The pause after a chore, as a multiple of the time that it took. */
#define AFTER_SURVEY 50
#define AFTER_SETTLED_LOOK 100
#define AFTER_UNSETTLED_LOOK 20
#define AFTER_FAILED_DRAIN 10

static uint64_t next_time(uint64_t cost, unsigned multiple, uint64_t period)
{
    return clock_now() + max_u64(cost * multiple, period);
}

uint64_t chores_survey(void)
{
    static uint32_t calls;
    static unsigned watch;
    uint64_t began = clock_now();
    memory_lock();
    bool wanted = (calls != gate_calls() || watch != room_watch) && survey_has_work();
    memory_unlock();
    bool drained = wanted && drain(began + DRAIN_TIME) == CUDA_SUCCESS;
    memory_lock();
    if (drained) {
        calls = gate_calls();
        watch = room_watch;
        survey_all();
    }
    usage_publish();
    memory_unlock();
    return next_time(wanted ? clock_now() - began : 0, AFTER_SURVEY, SURVEY_PERIOD);
}

static void lock_to_move(void)
{
    memory_lock();
    room_note((struct room_change){.changing = 1});
}

static void unlock_after_moving(void)
{
    room_note((struct room_change){.changing = -1});
    memory_unlock();
}

uint64_t chores_look(void)
{
    static uint32_t calls;
    if (calls == gate_calls())
        return next_time(0, 0, LOOK_PERIOD);
    if (drain(clock_now() + DRAIN_TIME) != CUDA_SUCCESS)
        return next_time(DRAIN_TIME, AFTER_FAILED_DRAIN, 0);
    calls = gate_calls();
    arguments_renew_budget();

    /* The drain is not counted, since the GPU works meanwhile; nor are the moves, which pay. */
    uint64_t began = clock_now();
    lock_to_move();
    bool settled = heat_look() == HEAT_SETTLED;
    uint64_t cost = clock_now() - began;
    if (!settled)
        heat_exchange();
    unlock_after_moving();
    return next_time(cost, settled ? AFTER_SETTLED_LOOK : AFTER_UNSETTLED_LOOK, LOOK_PERIOD);
}

bool chores_make_way(int gpu, uint64_t bytes)
{
    if (capture_any_open() || drain(clock_now() + 4 * DRAIN_TIME) != CUDA_SUCCESS)
        return false;
    lock_to_move();
    bool moved = spill_make_way(gpu, bytes);
    unlock_after_moving();
    return moved;
}
