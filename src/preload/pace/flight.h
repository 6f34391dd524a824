/*
 * A context's work in flight: its batches, and the driver's events that mark them. What is learnt
 * here goes onto the tenant's beacon. The caller is inside the context gate.
 * Whoever marks or asks must have borrowed its thread, or it could ruin a capture.
 */
#pragma once

#include "preload/memory/context.h"
#include "preload/pace/batches.h"

#include <pthread.h>

struct flight {
    pthread_mutex_t lock; /* held over driver calls in this context, and never over a wait */
    CUcontext context;
    int gpu;
    CUevent marks[BATCHES_MARKED]; /* in the order of the marked batches */
    uint64_t last_call;
    uint64_t rests_until, last_rest; /* pace.c's */
    struct batches batches;
};

/*
 * Locks that of the thread's current context, and keeps the context alive. It is made at first use.
 * NULL if work there cannot be marked, or while any context is ending.
 */
struct flight *flight_take(void);

/* All that follows needs the flight's lock. */

void flight_let_go(struct flight *flight);

/* Marks the open batch, if there is one and a mark is free. */
void flight_close(struct flight *flight);

/* Asks the driver which marks have passed. `just_now`: the program has been waiting for them. */
void flight_poll(struct flight *flight, bool just_now);

/* Brings the beacon up to date. */
void flight_show(struct flight *flight, uint64_t now);
