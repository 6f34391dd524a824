/* Members of the daemon's JSON objects as text. One that is null or missing reads "unknown". */
#pragma once

#include "common/units.h"

#include <jansson.h>

const char *field_text(const json_t *object, const char *key);
struct units_text field_count(const json_t *object, const char *key);
struct units_text field_size(const json_t *object, const char *key);
/* Less than a millisecond reads as zero. */
struct units_text field_seconds(const json_t *object, const char *key);
