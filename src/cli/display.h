/* Draws a snapshot for people to read. */
#pragma once

#include <jansson.h>

void display_snapshot(const json_t *snapshot);

/* Whom one of the snapshot's `tenants` waits for, and why; or NULL. To be freed. */
char *display_describe_wait(const json_t *tenant, const json_t *tenants);
