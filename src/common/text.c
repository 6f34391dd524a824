#include "common/text.h"

#include <string.h>

bool text_has_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_spells(const char *text, size_t length, const char *word)
{
    if (length != strlen(word))
        return false;
    for (size_t i = 0; i < length; i++) {
        int lower = text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i];
        if (lower != word[i])
            return false;
    }
    return true;
}

void text_make_harmless(char *text)
{
    unsigned char *out = (unsigned char *)text;
    for (const unsigned char *in = out; *in; in++) {
        bool wide_control = in[0] == 0xc2 && in[1] >= 0x80 && in[1] <= 0x9f;
        *out++ = wide_control || *in < 0x20 || *in == 0x7f ? '?' : *in;
        in += wide_control;
    }
    *out = '\0';
}

/* Negative if it is no such digit. */
static int hex_value(char c)
{
    int lower = c | 0x20;
    return text_is_digit(c) ? c - '0' : lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

bool text_parse_uuid(const char *text, uint8_t uuid[16])
{
    text = strchr(text, '-');
    for (size_t i = 0; text && i < 16; i++, text += 2) {
        text += *text == '-';
        if (hex_value(text[0]) < 0 || hex_value(text[1]) < 0)
            return false;
        uuid[i] = (uint8_t)(hex_value(text[0]) * 16 + hex_value(text[1]));
    }
    return text != NULL;
}
