/*
 * A job's memory over time, as steps. Their number is bounded: when it is reached, the neighbours
 * that differ least are joined, and the higher one stands for both. So no peak is lost, and a
 * short spike keeps its time and length for as long as there is anything duller to give up.
 */
#pragma once

#include "common/base.h"

#define TIMELINE_MOST_STEPS 2000
#define TIMELINE_UNKNOWN UINT64_MAX

/* written + blank <= requested <= allocated. The rest of the requested was not scanned. */
struct level {
    uint64_t overhead;
    uint64_t context; /* a part of the overhead, or TIMELINE_UNKNOWN */
    uint64_t allocated, requested, written, blank;
};

/* It lasts until the next. */
struct step {
    uint64_t at;
    uint64_t host; /* resident bytes, or zero if unknown */
    struct level gpus[MAX_GPUS];
};

struct timeline {
    struct step steps[TIMELINE_MOST_STEPS];
    size_t count;
    uint64_t end;
};

static inline uint64_t level_total(const struct level *level)
{
    return level->overhead + level->allocated;
}

static inline uint64_t level_unscanned(const struct level *level)
{
    return level->requested - level->written - level->blank;
}

/* A step that is earlier than the end begins there. */
void timeline_add(struct timeline *timeline, const struct step *step);

/* When a step ends. */
uint64_t timeline_until(const struct timeline *timeline, size_t index);

/* Spreads what a scan found at one step to the others that must have held the same memory. */
void timeline_refine(struct timeline *timeline, size_t gpu);
