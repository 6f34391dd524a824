/*
 * A job's terms: priority, share, limit and pause. A job is only its tenants, and each keeps a copy
 * for its next hello. Every change raises the revision of all of them.
 */
#pragma once

#include "daemon/tenant.h"

/* The values of wire_terms.paused. */
enum job_pause {
    JOB_NOT_PAUSED,
    JOB_PAUSED_ALONE,
    JOB_PAUSED_WHOLE, /* so are those that join its job later */
};

/* Reconciles the terms of a new tenant, which is in the list and welcomed, with its job's. */
void job_admit(struct tenant *tenant, const struct wire_terms *own);

/* Before a tenant is freed. What `set` gave its job is remembered for the job's next process. */
void job_note_departure(const struct tenant *tenant);

/* The wishes of a job with no tenant now. NULL if nothing is remembered. */
const struct wire_terms *job_remembered(uint64_t identity, const char *job_id);

/* After `terms` of some tenants of this one's job were changed: tells them, and the policy. */
void job_publish(const struct tenant *member);

/* After the users' defaults and ceilings have changed. It is no new revision. */
void job_apply_rules(void);
