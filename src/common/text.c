#include "common/text.h"

#include <string.h>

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
