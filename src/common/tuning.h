/* The daemon's settings, as both `cotenant set` and cotenantd read them. */
#pragma once

#include "common/base.h"

#define TUNING_SHORTEST_TURN MILLISECOND
#define TUNING_LONGEST_TURN (SECOND * 24 * 3600)
#define TUNING_TURN_RANGE "a turn lasts from 1 ms to 24 hours, such as 30s"
#define TUNING_RESERVE_RANGE "a reserve must be less than the whole card, such as 1G or 10%"

/* What is kept free on each card. At most one member is above zero. */
struct tuning_reserve {
    uint64_t bytes;
    double percent;
};

/* These return NULL, or a static text with the reason for the refusal. `auto` gives zero. */
const char *tuning_parse_turn(const char *text, uint64_t *turn);
const char *tuning_parse_reserve(const char *text, struct tuning_reserve *reserve);
