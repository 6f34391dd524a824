/* The control socket: one JSON request and one reply a connection. See docs/control-protocol.md. */
#pragma once

#include "daemon/tenant.h"

#define CONTROL_SHORTEST_TURN MILLISECOND
#define CONTROL_LONGEST_TURN (SECOND * 24 * 3600)
#define CONTROL_TURN_RANGE "a turn lasts from 1 ms to 24 hours"

extern const struct client_protocol control_protocol;

/* A status needs a sample of these GPUs; control_note_sample says that it has been taken. */
uint32_t control_sample_wanted(void);
void control_note_sample(void);
/* Answers the status requests that are ready. Returns when to call it again, or NEVER. */
uint64_t control_answer_status(void);

void control_note_eviction(const struct tenant *tenant, uint64_t moved, const char *error);
void control_note_departure(const struct tenant *tenant);
