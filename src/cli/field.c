#include "cli/field.h"

#include <stdio.h>
#include <string.h>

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

uint64_t field_nanoseconds(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    double nanoseconds = json_number_value(value) * (double)SECOND;
    if (!json_is_number(value) || nanoseconds < 0 || nanoseconds >= (double)NEVER)
        return NEVER;
    return (uint64_t)nanoseconds;
}

struct units_text field_seconds(const json_t *object, const char *key)
{
    uint64_t nanoseconds = field_nanoseconds(object, key);
    if (nanoseconds == NEVER)
        return (struct units_text){UNKNOWN};
    return units_duration(nanoseconds + 1 < MILLISECOND ? 0 : nanoseconds);
}

const json_t *field_find(const json_t *list, const char *key, const json_t *value)
{
    size_t i;
    const json_t *item;
    json_array_foreach (list, i, item) {
        if (json_equal(json_object_get(item, key), value))
            return item;
    }
    return NULL;
}

bool field_is_plain_word(const char *word, size_t length)
{
    static const char plain[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-+=.,:/@%";
    return length && strspn(word, plain) == length;
}
