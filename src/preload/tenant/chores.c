#include "preload/tenant/chores.h"

#include "preload/capture.h"
#include "preload/gate.h"
#include "preload/memory/usage.h"
#include "preload/room/berth.h"
#include "preload/room/room.h"
#include "preload/swap/drain.h"
#include "preload/swap/heat.h"
#include "preload/swap/spill.h"
#include "preload/swap/survey.h"
#include "preload/tenant/arguments.h"

/* Well short of the silence after which the daemon takes a tenant for stuck. */
#define DRAIN_TIME (2 * SECOND)

#define SURVEY_PERIOD (100 * MILLISECOND)
#define LOOK_PERIOD (500 * MILLISECOND)

/* Scans take one part in so many of the program's time, and surveys a fixed amount more. */
#define SURVEY_PART 50
#define LOOK_PART 50
#define SURVEY_ALLOWANCE (500 * MILLISECOND)

#define AFTER_FAILURE (5 * SECOND)

/* Loading the scan's kernel must not meet a capture. */
static bool lock_to_scan(void)
{
    capture_hold();
    bool clear = !capture_any_open();
    if (clear)
        memory_lock();
    else
        capture_let_go();
    return clear;
}

static void unlock_after_scanning(void)
{
    memory_unlock();
    capture_let_go();
}

/* Returns the time that the scan took. */
static uint64_t survey(uint64_t patience)
{
    memory_lock();
    bool has_work = survey_has_work();
    memory_unlock();
    room_begin_survey();
    if (has_work && !(drain_catch_up(clock_now() + patience) && lock_to_scan())) {
        room_note_call();
        return 0;
    }
    uint64_t began = clock_now();
    if (has_work) {
        survey_all();
        unlock_after_scanning();
    }
    room_end_survey();
    return clock_now() - began;
}

uint64_t chores_survey(enum chores_occasion occasion)
{
    static uint64_t paid_until;
    bool is_fresh =
        berth_is_parked() || (occasion == CHORES_PERIODIC && (gate.attention & GATE_SURVEYED));
    uint64_t cost = is_fresh ? 0 : survey(occasion == CHORES_BRIEF ? SURVEY_PERIOD : DRAIN_TIME);
    memory_lock();
    usage_publish();
    memory_unlock();
    uint64_t now = clock_now();
    paid_until = max_u64(paid_until, now) + cost * SURVEY_PART;
    return max_u64(now + SURVEY_PERIOD, less_u64(paid_until, SURVEY_ALLOWANCE * SURVEY_PART));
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
    /* An older driver's drain would hold captures back for as long as a kernel runs. */
    if (!drain_can_mark())
        return NEVER;
    if (calls == gate_calls() || !drain_catch_up(clock_now() + DRAIN_TIME) || !lock_to_scan())
        return clock_now() + LOOK_PERIOD;
    calls = gate_calls();
    uint64_t began = clock_now();
    bool misplaced = heat_look();
    unlock_after_scanning();
    arguments_renew_budget();
    uint64_t pause = max_u64((clock_now() - began) * LOOK_PART, LOOK_PERIOD);
    if (!misplaced)
        return clock_now() + pause;
    if (drain(clock_now() + DRAIN_TIME) != CUDA_SUCCESS)
        return clock_now() + AFTER_FAILURE;
    lock_to_move();
    heat_exchange();
    unlock_after_moving();
    return clock_now() + pause;
}

bool chores_make_way(int gpu, uint64_t bytes)
{
    if (capture_any_open() || drain(clock_now() + 4 * DRAIN_TIME) != CUDA_SUCCESS)
        return false;
    lock_to_move();
    bool moved = spill_make_way(gpu, less_u64(bytes, room_unused(gpu)));
    unlock_after_moving();
    return moved;
}
