/*
 * One card on a virtual clock, which gives slices in turn to the tenants that have work. The
 * tenants launch kernels and follow them as preload/pace does, by the real rules and batches.
 */
#pragma once

#include "preload/pace/batches.h"
#include "protocol/compute.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define MODEL_TENANTS 12
#define MODEL_QUEUE 1024

struct model {
    struct beacon beacon; /* first, for its alignment */

    struct wire_contender who;
    uint64_t kernels[4]; /* the times of the kinds that it launches in turn; zeros are left out */
    unsigned run;        /* so many of one kind in a row; zero is one */
    unsigned burst;      /* kernels, after which it waits for them and pauses; zero: never */
    uint64_t pause;
    uint64_t launch_time; /* that its host needs from one launch to the next */
    bool stopped;         /* its process is; what it has queued still runs */

    uint64_t worked, most_queued, longest_hold;
    uint64_t slowest_burst;

    struct compute_view view;
    struct wire_duties duties;
    struct compute_hunger hunger;
    struct batches batches;
    uint64_t queue[MODEL_QUEUE], queued;
    uint64_t launched, ended, marks[BATCHES_MARKED]; /* counts of kernels */
    uint64_t launched_at, burst_began, paused_until, pays_until, held_since;
};

extern uint64_t model_now;

/* cmocka's set-up: no tenants. */
int model_reset(void **state);

/* A busy tenant of normal priority in a job of its own, with kernels of that time. */
struct model *model_add(uint32_t user, uint64_t kernel);
void model_rank(struct model *model, enum wire_priority priority);

/* Introduces all to one another, clears their figures, and lets that time pass. */
void model_run(uint64_t time);

/* In thousandths of the last run. */
uint64_t model_part(const struct model *model);
uint64_t model_switching_part(void);
