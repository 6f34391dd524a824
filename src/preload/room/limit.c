#include "preload/room/limit.h"

#include "common/clock.h"
#include "common/terms.h"
#include "preload/device.h"
#include "preload/gate.h"
#include "preload/room/state.h"
#include "preload/thread.h"

#define FIGURES_TIME (2 * SECOND)
/* Enough to start a daemon, and for that to hear from the job's other tenants. */
#define APPROVAL_TIME (5 * SECOND)
/* With a daemon that has left the last question unanswered. */
#define WORN_PATIENCE (50 * MILLISECOND)

static _Atomic uint64_t limits[MAX_GPUS];

void room_take_limit(struct wire_limit allowed)
{
    struct wire_limit memory = terms_is_limit(allowed) ? allowed : room.terms.memory;
    for (int gpu = 0; gpu < device_count; gpu++)
        limits[gpu] = terms_is_limit(memory) && devices[gpu].managed
                          ? max_u64(terms_memory_bytes(memory, devices[gpu].total), 1)
                          : 0;
    room_attend(GATE_SPILLING, room_spills_by_choice());
}

uint64_t limit_bytes(int gpu)
{
    return limits[gpu];
}

bool limit_allows_spill(int gpu)
{
    return limits[gpu] > devices[gpu].total;
}

uint64_t limit_largest_request(int gpu)
{
    uint64_t limit = limits[gpu];
    return limit ? limit : devices[gpu].total;
}

bool room_spills_by_choice(void)
{
    for (int gpu = 0; gpu < device_count; gpu++)
        if (room.books.gpus[gpu].spilled > 0 && limit_allows_spill(gpu))
            return true;
    return false;
}

bool room_seeks_approval(void)
{
    for (int gpu = 0; gpu < device_count; gpu++)
        if (room.books.usage[gpu].asking > 0)
            return true;
    return false;
}

/* Returns whether the figures are fresh. An answer speaks of one `asking`, so asks take turns. */
static bool ask(int gpu, uint64_t bytes)
{
    bool is_silent = !room.asking && room.figures.asked != room.books.figures_asked;
    uint64_t patience = bytes ? APPROVAL_TIME : FIGURES_TIME;
    uint64_t deadline = clock_now() + (is_silent && room.connected ? WORN_PATIENCE : patience);
    while (room.asking)
        if (!thread_wait(&room.for_program, &room.lock, deadline))
            return false;
    room.asking = true;
    room.books.usage[gpu].asking = bytes;
    uint32_t asked = ++room.books.figures_asked;
    room_publish();
    unsigned helpless = room.helpless;
    while ((room.connected || (bytes && room.helpless == helpless)) &&
           room.figures.asked != asked && thread_wait(&room.for_program, &room.lock, deadline))
        continue;
    room.books.usage[gpu].asking = 0;
    room.asking = false;
    thread_wake(&room.for_program);
    return room.figures.asked == asked;
}

/* By the last figures. */
static uint64_t job_use(int gpu)
{
    const struct wire_holding *own = &room.books.gpus[gpu];
    const struct wire_usage *usage = &room.books.usage[gpu];
    return room.figures.gpus[gpu].charged + own->resident + own->swapped + own->spilled +
           usage->approved + usage->unlisted;
}

bool limit_approve(int gpu, uint64_t bytes)
{
    room_lock();
    bool approved = ask(gpu, bytes) ? !(room.figures.refused >> gpu & 1)
                                    : !limits[gpu] || bytes <= less_u64(limits[gpu], job_use(gpu));
    if (approved)
        room.books.usage[gpu].approved += bytes;
    room_publish_and_unlock();
    return approved;
}

void limit_await_other_approvals(int gpu)
{
    uint64_t deadline = clock_now() + WORN_PATIENCE;
    room_lock();
    while (room.books.usage[gpu].approved > 0 &&
           thread_wait(&room.for_program, &room.lock, deadline))
        continue;
    room_unlock();
}

void limit_refresh(void)
{
    room_lock();
    ask(0, 0);
    room_unlock();
}

bool limit_is_guarded(int gpu)
{
    room_lock();
    ask(gpu, 0);
    bool guarded = room.figures.guarded >> gpu & 1;
    room_unlock();
    return guarded;
}

bool limit_free_on_cards(uint64_t bytes[MAX_GPUS])
{
    room_lock();
    bool fresh = ask(0, 0);
    for (int gpu = 0; gpu < device_count; gpu++)
        bytes[gpu] = room.figures.gpus[gpu].free;
    room_unlock();
    return fresh;
}

bool limit_free_memory(int gpu, uint64_t *bytes)
{
    room_lock();
    ask(gpu, 0);
    bool known = room.has_figures;
    uint64_t most = limit_largest_request(gpu);
    *bytes = less_u64(min_u64(room.figures.gpus[gpu].limit, most), job_use(gpu));
    room_unlock();
    return known;
}
