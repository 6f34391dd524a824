#include "daemon/utf8.h"

#include <stdlib.h>
#include <string.h>

/* Zero if no character starts here. jansson is the judge, since it is the one to please. */
static size_t character_length(const char *text)
{
    if ((unsigned char)*text < 0x80)
        return 1;
    for (size_t length = 2; length <= strnlen(text, 4); length++) {
        json_t *string = json_stringn(text, length);
        if (string) {
            json_decref(string);
            return length;
        }
    }
    return 0;
}

void utf8_mend(char *text)
{
    while (*text) {
        size_t length = character_length(text);
        if (!length)
            *text++ = '?';
        text += length;
    }
}

json_t *utf8_json(const char *text)
{
    char *copy = text ? strdup(text) : NULL;
    if (!copy)
        return json_null();
    utf8_mend(copy);
    json_t *string = json_string(copy);
    free(copy);
    return string;
}
