#include "cli/field.h"

#include <stdio.h>

#define UNKNOWN "unknown"

const char *field_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : UNKNOWN;
}

struct units_text field_count(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    struct units_text out = {UNKNOWN};
    if (json_is_integer(value))
        snprintf(out.text, sizeof(out.text), "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    return out;
}

struct units_text field_size(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    if (!json_is_integer(value) || json_integer_value(value) < 0)
        return (struct units_text){UNKNOWN};
    return units_size((uint64_t)json_integer_value(value));
}

struct units_text field_seconds(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    double nanoseconds = json_number_value(value) * (double)SECOND;
    if (!json_is_number(value) || nanoseconds < 0 || nanoseconds >= (double)NEVER)
        return (struct units_text){UNKNOWN};
    return units_duration(nanoseconds + 0.5 < (double)MILLISECOND ? 0 : (uint64_t)nanoseconds);
}
