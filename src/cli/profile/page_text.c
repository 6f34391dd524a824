#include "cli/profile/page_text.h"

#include "cli/field.h"

#include <inttypes.h>
#include <string.h>

#define UNKNOWN "unknown"
/* Far beyond any real figure, and low enough that sums of a few cannot overflow. */
#define MOST (UINT64_C(1) << 60)

uint64_t page_bytes(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    uint64_t bytes = (uint64_t)json_integer_value(value);
    return json_is_integer(value) && bytes < MOST ? bytes : PAGE_UNKNOWN;
}

uint64_t page_nanoseconds(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    double nanoseconds = json_number_value(value) * (double)SECOND;
    if (!json_is_number(value) || nanoseconds < 0 || nanoseconds >= (double)MOST)
        return PAGE_UNKNOWN;
    return round_up((uint64_t)nanoseconds, MICROSECOND);
}

struct units_text page_size(uint64_t bytes)
{
    return bytes == PAGE_UNKNOWN ? (struct units_text){UNKNOWN} : units_size(bytes);
}

struct units_text page_time(uint64_t nanoseconds)
{
    struct units_text out = {UNKNOWN};
    if (nanoseconds == PAGE_UNKNOWN)
        return out;
    if (nanoseconds < SECOND)
        return units_duration(nanoseconds);
    unsigned seconds = (unsigned)(nanoseconds / SECOND), minutes = seconds / 60;
    unsigned hours = minutes / 60, hundredths = (unsigned)(nanoseconds % SECOND / (SECOND / 100));
    if (hours >= 24)
        snprintf(out.text, sizeof(out.text), "%u d %u h %u min", hours / 24, hours % 24,
                 minutes % 60);
    else if (hours)
        snprintf(out.text, sizeof(out.text), "%u h %u min %u s", hours, minutes % 60, seconds % 60);
    else if (minutes)
        snprintf(out.text, sizeof(out.text), "%u min %u s", minutes, seconds % 60);
    else
        snprintf(out.text, sizeof(out.text), "%u.%02u s", seconds, hundredths);
    return out;
}

unsigned page_share(uint64_t part, uint64_t whole)
{
    return whole ? (unsigned)((double)min_u64(part, whole) / (double)whole * 10000) : 0;
}

struct units_text page_percent(unsigned share)
{
    struct units_text out;
    snprintf(out.text, sizeof(out.text), "%u.%02u%%", share / 100, share % 100);
    return out;
}

/* Returns the length of the character that starts here, or zero if none does. */
static size_t decode(const unsigned char *text, size_t left, uint32_t *code)
{
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = *text;
    if (*text < 0x80)
        return 1;
    size_t length = *text >= 0xf0 ? 4 : *text >= 0xe0 ? 3 : 2;
    if (*text < 0xc0 || *text >= 0xf8 || length > left)
        return 0;
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (text[i] & 0x3fU);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < lowest[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

/* The joiners, U+200C and U+200D, pass: Persian and emoji are spelled with them. */
static bool is_invisible(uint32_t code)
{
    static const uint32_t ranges[][2] = {
        {0, 0x1f},        {0x7f, 0x9f},     {0x61c, 0x61c},   {0x200b, 0x200b}, {0x200e, 0x200f},
        {0x2028, 0x202e}, {0x2060, 0x206f}, {0xfeff, 0xfeff}, {0xfff9, 0xfffb}, {0xfffe, 0xffff},
    };
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        if (code >= ranges[i][0] && code <= ranges[i][1])
            return true;
    }
    return false;
}

static void write_escaped(FILE *out, const char *text, size_t left)
{
    while (left) {
        uint32_t code;
        size_t length = decode((const unsigned char *)text, left, &code);
        if (!length)
            fprintf(out, "\\x%02X", (unsigned char)*text);
        else if (is_invisible(code))
            fprintf(out, code < 0x80 ? "\\x%02" PRIX32 : "\\u%04" PRIX32, code);
        else if (length == 1 && strchr("<>&\"'", *text))
            fprintf(out, "&#%d;", *text);
        else
            fwrite(text, 1, length, out);
        length += !length;
        text += length;
        left -= length;
    }
}

void page_text(FILE *out, const json_t *string)
{
    if (json_is_string(string))
        write_escaped(out, json_string_value(string), json_string_length(string));
    else
        fputs(UNKNOWN, out);
}

static void write_word(FILE *out, const char *word, size_t length)
{
    if (field_is_plain_word(word, length)) {
        fputs(word, out);
        return;
    }
    /* Isolated, so that right-to-left words keep their places. */
    fputs("'<bdi>", out);
    for (const char *quote; (quote = memchr(word, '\'', length)); word = quote + 1) {
        write_escaped(out, word, (size_t)(quote - word));
        fputs("'\\''", out);
        length -= (size_t)(quote - word) + 1;
    }
    write_escaped(out, word, length);
    fputs("</bdi>'", out);
}

void page_command(FILE *out, const json_t *words)
{
    for (size_t i = 0; i < json_array_size(words); i++) {
        const json_t *word = json_array_get(words, i);
        fputs(i ? " " : "", out);
        if (json_is_string(word))
            write_word(out, json_string_value(word), json_string_length(word));
        else
            fputs(UNKNOWN, out);
    }
}
