/* Text handling that does not depend on the locale of the program that we are loaded into. */
#pragma once

#include "common/base.h"

static inline bool text_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

bool text_has_prefix(const char *text, const char *prefix);

/* Whether the first `length` bytes of `text` spell `word`, which is in lower case, in any case. */
bool text_spells(const char *text, size_t length, const char *word);

/* Replaces control characters with '?', also those that UTF-8 encodes in two bytes. */
void text_make_harmless(char *text);

/* Reads a UUID as NVML writes it: "GPU-01234567-89ab-...". */
bool text_parse_uuid(const char *text, uint8_t uuid[16]);
