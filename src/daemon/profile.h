/* The tenants that a profile watches. */
#pragma once

#include "daemon/tenant.h"

void profile_note_arrival(struct tenant *tenant);
void profile_note_report(struct tenant *tenant);
void profile_note_departure(struct tenant *tenant);
