/* The tenants of the latest snapshot, each followed from one snapshot to the next. */
#pragma once

#include "common/base.h"

#include <jansson.h>

#define ROSTER_UNKNOWN UINT64_MAX
#define ROSTER_COLOURS 10

/* In the order in which they are sorted and counted. */
enum state {
    STATE_RUNNING,
    STATE_STUCK,
    STATE_WAITING,
    STATE_IDLE,
    STATE_EVICTED,
    STATE_PAUSED,
    STATE_PARKED,
    STATE_OTHER, /* of a newer daemon */
    STATE_COUNT
};

struct moves {
    uint64_t evictions, copied_out, copied_in, duration;
};

struct member {
    json_t *tenant;
    uint64_t serial; /* never zero, and never used twice */
    int colour;      /* below ROSTER_COLOURS */
    enum state state;
    struct moves total; /* as of the last move that ended */
    struct moves moved; /* by the moves that ended since the snapshot before */
};

struct roster {
    struct member *members; /* in the snapshot's order */
    size_t count;
    json_t *places; /* from a tenant's identity to its index */
    uint64_t serials;
};

void roster_update(struct roster *roster, const json_t *snapshot);
void roster_close(struct roster *roster);

/* NULL if that tenant has ended. */
const struct member *roster_find(const struct roster *roster, uint64_t serial);

const char *roster_state_name(enum state state);

/* A whole number, or ROSTER_UNKNOWN. */
uint64_t roster_figure(const json_t *object, const char *key);

/* What the tenant has on that element of the snapshot's `gpus`, or NULL. */
const json_t *roster_holding(const struct member *member, const json_t *gpu);
