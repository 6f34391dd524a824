/* Host RAM for copies and spills. No byte of it is promised twice. */
#pragma once

#include "policy/state.h"

/* The RAM that its copies and spills take. */
uint64_t host_use(const struct policy_tenant *tenant);
/* Measures what the tenant may be promised now. */
uint64_t host_spare(const struct policy *policy, const struct policy_tenant *tenant);
/* Extents move whole, so an eviction or a spill may pass its aim by this much. */
uint64_t host_slack(const struct policy *policy, const struct policy_tenant *tenant);
/* The new RAM that evicting all of it could take. */
uint64_t host_most_needed(const struct policy *policy, const struct policy_tenant *tenant);

/*
 * Sets the allowance of each victim, and cuts the shares if the hand-over must go in rounds.
 * Returns false if it is better to wait for RAM that is about to come free.
 */
bool host_plan_eviction(struct policy *policy, struct gang *waiter, struct policy_tenant *victims);

/* Whether RAM holds a spill of `spill` bytes, after an eviction of `evicted` bytes. */
bool host_can_spill(struct policy *policy, struct gang *waiter, uint64_t spill, uint64_t evicted);
/* Returns the RAM promised to a tenant that lacks `bytes` of room. */
uint64_t host_promise_spill(const struct policy *policy, struct policy_tenant *tenant,
                            uint64_t bytes);
