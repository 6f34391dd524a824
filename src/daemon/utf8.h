/* Names come as any bytes, and JSON takes only UTF-8. */
#pragma once

#include <jansson.h>

/* Replaces each byte that is part of no character with '?'. */
void utf8_mend(char *text);

/* A JSON string of the mended text; JSON's null for NULL. */
json_t *utf8_json(const char *text);
