/* Members of the daemon's JSON objects as text. One that is null or missing reads "unknown". */
#pragma once

#include "common/units.h"

#include <jansson.h>

const char *field_text(const json_t *object, const char *key);
struct units_text field_count(const json_t *object, const char *key);
struct units_text field_size(const json_t *object, const char *key);
/* Less than a millisecond reads as zero. */
struct units_text field_seconds(const json_t *object, const char *key);

/* Whether a shell would take the word as it is, without quotes. */
bool field_is_plain_word(const char *word, size_t length);

/* A member in seconds, or NEVER if it is unknown. */
uint64_t field_nanoseconds(const json_t *object, const char *key);

/* The first object of `list` whose member `key` equals `value`, or NULL. */
const json_t *field_find(const json_t *list, const char *key, const json_t *value);
