#include "preload/pace/pace.h"

#include "preload/capture.h"
#include "preload/pace/flight.h"
#include "preload/pace/watcher.h"
#include "preload/pace/work.h"
#include "preload/tenant/contenders.h"
#include "preload/tenant/context_gate.h"
#include "preload/tenant/exit.h"
#include "preload/thread.h"

#include <sched.h>
#include <signal.h>

/* A short batch would end, and leave the GPU idle, within the shortest sleep. */
#define SPIN_TIME MILLISECOND
/* Below a higher priority a long batch is alone in the queue, so its end must not be missed. */
#define YIELDING_SPIN_TIME (10 * MILLISECOND)
#define CROWDED_TIME (100 * MILLISECOND)

/*
 * A kernel may be waiting for the very call that is held. Then the queue is left unbounded for a
 * while, which is longer each time that this happens again soon.
 */
#define LONGEST_HOLD SECOND
#define FIRST_REST (15 * SECOND)

struct duty {
    enum batch_size batch;
    bool capped, yields, metered;
};

/* With the card's lock. To ask at every call would cost a look at each neighbour's beacon. */
static bool must_share(const struct contenders_card *card)
{
    static struct {
        uint64_t until;
        bool is_favoured;
    } known[MAX_GPUS];
    if (!card->shares)
        return false;
    uint64_t now = clock_now();
    if (now >= known[card->number].until) {
        known[card->number].until = now + COMPUTE_LINGER;
        known[card->number].is_favoured = compute_is_favoured(card->view, card->number, now);
    }
    return known[card->number].is_favoured;
}

static struct duty duty_on(int gpu)
{
    struct duty duty = {.batch = gate.attention & (GATE_THROTTLED | GATE_SPILLING)
                                     ? BATCH_DRAINABLE
                                     : BATCH_UNBOUNDED};
    if (!(gate.attention & GATE_CONTENDING))
        return duty;
    struct contenders_card card = contenders_lock(gpu);
    duty.capped = card.shows && card.view->parties->who.cap;
    bool shares = must_share(&card);
    duty.metered = duty.capped || shares;
    duty.yields = card.yields || shares;
    if (card.yields || duty.capped)
        duty.batch = card.yields ? BATCH_YIELDING : BATCH_CAPPED;
    else if (shares && !duty.batch)
        duty.batch = BATCH_SHARING;
    contenders_unlock();
    return duty;
}

static bool must_pay(int gpu)
{
    struct contenders_card card = contenders_lock(gpu);
    bool must = card.shows && compute_must_pay(card.view, card.number, clock_now());
    contenders_unlock();
    return must;
}

static void rest(struct flight *flight, uint64_t now)
{
    bool soon = now < flight->rests_until + 2 * flight->last_rest;
    flight->last_rest = soon ? 2 * flight->last_rest : FIRST_REST;
    flight->rests_until = now + flight->last_rest;
}

/* A tenant that owes rest lets all of its work end first, so that none can be waiting for it. */
static bool may_go(const struct flight *flight, uint32_t kind, struct duty duty, uint64_t now)
{
    const struct batches *batches = &flight->batches;
    if (now < flight->rests_until || batches_are_idle(batches))
        return true;
    return !(duty.capped && must_pay(flight->gpu)) && batches_admit(batches, kind, duty.batch, now);
}

/* On a crowded processor a yield gives away milliseconds, where a sleeper is soon let back on. */
static void pause_briefly(uint64_t waited, enum batch_size batch)
{
    static _Atomic uint64_t crowded_until;
    uint64_t before = clock_now();
    uint64_t spin_time = batch == BATCH_YIELDING ? YIELDING_SPIN_TIME : SPIN_TIME;
    if (waited >= spin_time || before < crowded_until) {
        clock_sleep(
            min_u64(waited / 16 + MICROSECOND, min_u64(batch_length(batch) / 4, MILLISECOND)));
        return;
    }
    sched_yield();
    /* In proportion, so that a stray delay costs little where sleeps are coarse. */
    uint64_t lost = clock_now() - before;
    if (lost > SPIN_TIME / 2)
        crowded_until = before + min_u64(16 * lost, CROWDED_TIME);
}

/* Asks the driver whether there is room now. `since` is when a batch was last seen to end. */
static bool find_room(struct flight *flight, uint32_t kind, struct duty duty, uint64_t *since)
{
    struct driver_thread before = driver_borrow_thread();
    bool found;
    for (flight_close(flight); !(found = may_go(flight, kind, duty, clock_now()));
         flight_close(flight)) {
        unsigned pending = flight->batches.pending;
        flight_poll(flight, false);
        uint64_t now = clock_now();
        flight_show(flight, now);
        if (flight->batches.pending < pending)
            *since = now;
        else if (now - *since >= LONGEST_HOLD)
            rest(flight, now);
        else
            break;
    }
    driver_return_thread(before);
    return found;
}

enum room {
    NO_ROOM,
    ROOM,
    NOTHING_IN_FLIGHT,
};

static enum room look(uint32_t kind, struct duty duty, uint64_t *since)
{
    if (gate_is_closed() || !context_gate_try_enter())
        return ROOM;
    enum room room = ROOM;
    struct flight *flight = flight_take();
    if (flight) {
        if (!may_go(flight, kind, duty, clock_now()) && !find_room(flight, kind, duty, since))
            room = NO_ROOM;
        else if (batches_are_idle(&flight->batches))
            room = NOTHING_IN_FLIGHT;
        flight_let_go(flight);
    }
    context_gate_leave();
    return room;
}

/*
 * A paced thread is mostly in this wait, and a handler that saves the program's results needs it to
 * have no lock. Other signals are not deferred: the driver may block, and they may stop the world.
 */
static enum room look_undisturbed(uint32_t kind, struct duty duty, uint64_t *since)
{
    static const int endings[] = {SIGTERM, SIGINT, SIGHUP};
    sigset_t deferred, before;
    sigemptyset(&deferred);
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        sigaddset(&deferred, endings[i]);
    pthread_sigmask(SIG_BLOCK, &deferred, &before);
    enum room room = look(kind, duty, since);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return room;
}

/* It pauses with no lock and inside no gate. Returns whether the context has nothing in flight. */
static bool bound_queue(uint32_t kind, struct duty duty)
{
    uint64_t start = clock_now(), since = start;
    /* Other threads may keep adding work. */
    uint64_t end = start + (BATCHES_MARKED + 1) * LONGEST_HOLD;
    enum room room = look(kind, duty, &since);
    while (room == NO_ROOM && clock_now() < end && !exit_has_begun()) {
        pause_briefly(clock_now() - since, duty.batch);
        room = look_undisturbed(kind, duty, &since);
    }
    return room == NOTHING_IN_FLIGHT;
}

/* Says whether to go on waiting. `until` is the waiter's own, and starts as NEVER. */
typedef struct compute_verdict hold_rule(const struct contenders_card *card, uint64_t *until,
                                         uint64_t now);

/* The end is fixed at the start, so that a job's other processes cannot keep this one out. */
static struct compute_verdict for_cap(const struct contenders_card *card, uint64_t *until,
                                      uint64_t now)
{
    *until = min_u64(*until, compute_paid_at(card->view, card->number, now));
    if (now < *until)
        return (struct compute_verdict){BEACON_CAP, 0};
    card->view->parties->beacon->pays_until = 0;
    return (struct compute_verdict){BEACON_FREE, 0};
}

static struct compute_verdict for_neighbours(const struct contenders_card *card, uint64_t *until,
                                             uint64_t now)
{
    *until = min_u64(*until, now + COMPUTE_LONGEST_YIELD);
    return now < *until
               ? compute_yield(card->view, card->number, must_share(card), card->hunger, now)
               : (struct compute_verdict){BEACON_FREE, 0};
}

/* It holds no lock and is inside no gate, so the tenant can be drained or parked meanwhile. */
static void hold(int gpu, hold_rule *rule)
{
    struct compute_verdict verdict = {BEACON_FREE, 0};
    for (uint64_t until = NEVER, start = clock_now(), since = start;;) {
        struct contenders_card card = contenders_lock(gpu);
        uint64_t now = clock_now();
        if (card.shows && verdict.why)
            compute_note_hold(card.view, card.number, verdict, card.hunger, since, now);
        verdict.why = BEACON_FREE;
        if (card.shows && !exit_has_begun() && !capture_any_open())
            verdict = rule(&card, &until, now);
        contenders_unlock();
        if (!verdict.why)
            return;
        gate_note_busy(); /* or it would lose its memory for being idle */
        since = now;
        uint64_t nap = min_u64(100 * MICROSECOND + (now - start) / 64, MILLISECOND);
        clock_sleep(min_u64(nap, until - now));
    }
}

static uint32_t paced_kind(enum entry entry, const long words[16])
{
    return capture_any_open() || exit_has_begun() ? 0 : work_kind(entry, words);
}

void pace_hold(enum entry entry, const long words[16])
{
    int gpu = -1;
    uint32_t kind = gate_depth == 0 ? paced_kind(entry, words) : 0;
    if (!kind || ((gate.attention & GATE_CONTENDING) && DRIVER(cuCtxGetDevice)(&gpu)))
        return;
    struct duty duty = duty_on(gpu);
    if (duty.batch && bound_queue(kind, duty) && duty.capped && must_pay(gpu))
        hold(gpu, for_cap);
    if (duty.yields)
        hold(gpu, for_neighbours);
}

int pace_begin(enum entry entry, const long words[16])
{
    uint32_t kind = gate_depth == 1 ? paced_kind(entry, words) : 0;
    struct flight *flight = kind ? flight_take() : NULL;
    if (!flight)
        return PACE_NO_TICKET;
    int gpu = flight->gpu;
    watcher_enter_call(gpu);
    flight->last_call = clock_now();
    batches_add(&flight->batches, kind, duty_on(gpu).batch, flight->last_call);
    flight_show(flight, flight->last_call);
    flight_let_go(flight);
    if (gate.attention & GATE_CONTENDING)
        watcher_wake();
    return gpu;
}

void pace_end(int ticket)
{
    if (ticket != PACE_NO_TICKET)
        watcher_leave_call(ticket);
}

/* The watcher would see the end of short work too late to charge it fairly. */
static void measure_wait(struct flight *flight, bool is_over)
{
    struct driver_thread before = driver_borrow_thread();
    if (is_over)
        flight_poll(flight, true);
    else if (watcher_calls_inside(flight->gpu) == 0)
        flight_close(flight);
    driver_return_thread(before);
    flight_show(flight, clock_now());
}

void pace_note_wait(bool is_over)
{
    int gpu;
    if (gate_depth > 0 || gate_is_closed() || exit_has_begun() || DRIVER(cuCtxGetDevice)(&gpu))
        return;
    struct duty duty = duty_on(gpu);
    struct flight *flight = duty.batch ? flight_take() : NULL;
    if (!flight)
        return;
    /* A first timeout is mostly from a long queue, which is gone now, and would grow again. */
    if (is_over && flight->last_rest == FIRST_REST)
        flight->rests_until = min_u64(flight->rests_until, clock_now());
    if (duty.metered && !batches_are_idle(&flight->batches))
        measure_wait(flight, is_over);
    flight_let_go(flight);
}
