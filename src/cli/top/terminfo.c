/* ncurses reads a compiled description (see term(5)) from TERMINFO, if that starts with "hex:". */
#include "cli/top/terminfo.h"

#include "cli/cli.h"

#include <curses.h>
#include <stdlib.h>
#include <string.h>
#include <term.h>

#define MAGIC 0432
#define ABSENT (-1)
#define PAIRS 256

/* Keys are left out: terminal.c knows the ANSI ones. */
static const struct {
    const char *name, *value;
} strings[] = {
    {"cr", "\r"},
    {"clear", "\033[H\033[J"},
    {"el", "\033[K"},
    {"ed", "\033[J"},
    {"cup", "\033[%i%p1%d;%p2%dH"},
    {"civis", "\033[?25l"},
    {"cnorm", "\033[?25h"},
    {"smcup", "\033[?1049h"},
    {"rmcup", "\033[?1049l"},
    {"smam", "\033[?7h"},
    {"rmam", "\033[?7l"},
    {"bold", "\033[1m"},
    {"rev", "\033[7m"},
    {"sgr0", "\033[m"},
    {"op", "\033[39;49m"},
    {"setaf", "\033[%?%p1%{8}%<%t3%p1%d%e38;5;%p1%d%;m"},
    {"setab", "\033[%?%p1%{8}%<%t4%p1%d%e48;5;%p1%d%;m"},
};

static const char *string_value(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        if (strcmp(strings[i].name, name) == 0)
            return strings[i].value;
    return NULL;
}

static void put_short(FILE *out, int value)
{
    fprintf(out, "%02x%02x", (unsigned)value & 0xff, (unsigned)value >> 8 & 0xff);
}

static int put_string(FILE *out, const char *text)
{
    int size = (int)strlen(text) + 1;
    for (int i = 0; i < size; i++)
        fprintf(out, "%02x", (unsigned char)text[i]);
    return size;
}

static void put_description(FILE *out, const char *name, int colours)
{
    int table_size = 0;
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        table_size += (int)strlen(strings[i].value) + 1;
    const int header[] = {MAGIC, (int)strlen(name) + 1, BOOLCOUNT, NUMCOUNT, STRCOUNT, table_size};
    for (size_t i = 0; i < COUNT_OF(header); i++)
        put_short(out, header[i]);

    int size = put_string(out, name) + BOOLCOUNT;
    for (int i = 0; i < BOOLCOUNT; i++)
        fprintf(out, "%02x", strcmp(boolnames[i], "am") == 0 || strcmp(boolnames[i], "xenl") == 0);
    if (size % 2)
        fputs("00", out);
    for (int i = 0; i < NUMCOUNT; i++) {
        bool is_pairs = strcmp(numnames[i], "pairs") == 0;
        bool counts = colours && (is_pairs || strcmp(numnames[i], "colors") == 0);
        put_short(out, !counts ? ABSENT : is_pairs ? PAIRS : colours);
    }
    for (int i = 0, offset = 0; i < STRCOUNT; i++) {
        const char *value = string_value(strnames[i]);
        put_short(out, value ? offset : ABSENT);
        offset += value ? (int)strlen(value) + 1 : 0;
    }
    for (int i = 0; i < STRCOUNT; i++)
        if (string_value(strnames[i]))
            put_string(out, string_value(strnames[i]));
}

void terminfo_provide(const char *name, int colours)
{
    char *text;
    size_t size;
    FILE *out = cli_allocated(open_memstream(&text, &size));
    fputs("hex:", out);
    put_description(out, name, colours);
    fclose(out);
    setenv("TERMINFO", text, 1);
    free(text);
}
