/* The object that `cotenant status --json` prints, from the last sample and the last reports. */
#pragma once

#include "daemon/tenant.h"

#include <jansson.h>

json_t *status_describe(void);

/* Null for a tenant that has no pid in the daemon's namespace. */
json_t *status_pid(const struct tenant *tenant);

/* For the tenants' answers to a probe, before a snapshot. */
#define PROBE_WAIT (100 * MILLISECOND)
