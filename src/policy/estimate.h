/*
 * The overhead of tenants that the driver gives no figure for. A context takes its memory before
 * it is reported, so no one sample tells those apart that are made together. Their estimates stay
 * open, and share the rise evenly, until a sample is exact and no other context is in the making.
 */
#pragma once

#include "policy/state.h"

static inline bool estimate_is_open(const struct holding *holding)
{
    return !holding->measured && holding->contexts > holding->counted_contexts;
}

/* Replaces whatever it had. Contexts beyond `counted` will be estimated. */
void estimate_set(struct holding *holding, uint64_t overhead, uint64_t counted);

/* Closes those that have waited too long for a context that was never made. */
void estimate_close_old(struct policy *policy, unsigned gpu);

/* Shares new use among the open estimates. Returns what is left of it. */
uint64_t estimate_share(struct policy *policy, unsigned gpu, uint64_t rise);

/* After an exact sample. `expected`: another context may be in the making. */
void estimate_close(struct policy *policy, unsigned gpu, bool expected);

/* The card holds `fall` less than the estimates say. */
void estimate_lower(struct policy *policy, unsigned gpu, uint64_t fall);
