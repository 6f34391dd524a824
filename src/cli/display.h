/* Draws a snapshot for people to read. */
#pragma once

#include <jansson.h>

void display_snapshot(const json_t *snapshot);
