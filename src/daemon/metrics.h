/* The Prometheus endpoint. */
#pragma once

#include "daemon/tenant.h"

/* Serves at `address`, or with NULL nowhere. Returns NULL, or why not: then it serves as before. */
const char *metrics_listen(const char *address);

void metrics_note_report(const struct tenant *tenant);
void metrics_note_departure(const struct tenant *tenant);
