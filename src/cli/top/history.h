/* What the snapshots have shown so far: each GPU's use, and the moves. Both are bounded. */
#pragma once

#include "cli/top/roster.h"
#include "common/units.h"

#include <time.h>

#define HISTORY_TICKS 512
#define HISTORY_LEVELS 96
#define HISTORY_MOVES 256

/* What a level holds, beside a tenant's colour. */
enum {
    HISTORY_NO_TENANT = ROSTER_COLOURS,
    HISTORY_FREE
};

struct sample {
    bool known;
    bool had_eviction;
    uint8_t largest;                /* its holder, if a part is a third of the use or more */
    uint8_t levels[HISTORY_LEVELS]; /* the card from the bottom up */
};

struct move {
    time_t seen_at;
    struct units_text pid;
    char job[128];
    int colour;
    struct moves moved;
};

struct history {
    uint64_t first_tick, last_tick; /* a tick is a time divided by the interval */
    struct track {
        char uuid[96];
        struct sample samples[HISTORY_TICKS];
    } tracks[MAX_GPUS];
    struct move moves[HISTORY_MOVES];
    size_t move_count; /* of all time */
};

void history_add(struct history *history, const json_t *snapshot, const struct roster *roster,
                 uint64_t now, uint64_t interval);

/* These count back from the latest, and return NULL beyond the oldest. */
const struct sample *history_sample(const struct history *history, const json_t *gpu, size_t age);
const struct move *history_move(const struct history *history, size_t age);
