/* Parks other tenants when their contexts are what is in a waiter's way. */
#pragma once

#include "policy/state.h"

/*
 * For a waiter that lacks room even once `obtainable` bytes have come free on each GPU. Returns
 * what it now waits for, or NULL if it has to do with that.
 */
const char *crowd_make_way(struct policy *policy, struct gang *waiter,
                           const uint64_t obtainable[MAX_GPUS]);
