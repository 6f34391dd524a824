/* Writes on one line of the screen, never past its end, in what the terminal can show. */
#pragma once

#include "cli/top/roster.h"

/* A style is one ink and any of the flags. Inks below INK_GREY are tenants' colours. */
enum {
    INK_GREY = ROSTER_COLOURS,
    INK_ALARM,
    INK_PLAIN,
    INK_COUNT,
    INK_MASK = 0xf,
    STYLE_BOLD = 0x10,
    STYLE_REVERSE = 0x20,
};

#define STYLE_HEADING (INK_PLAIN | STYLE_BOLD)

struct pen {
    int y, x, end;
};

void pen_set_up(bool unicode, bool colour);
bool pen_has_colour(void);

/* Whichever of the two the terminal can show. */
const char *pen_glyph(const char *unicode, const char *ascii);
const char *pen_state_glyph(enum state state);

/* For the whole of line `y`. */
struct pen pen_at(int y);

/* Takes the next `cells` cells off the line, as a pen of their own. */
struct pen pen_take(struct pen *pen, int cells);

/* Text is UTF-8 from anybody: what is no plain character is written, and measured, as '?'. */
int pen_width(const char *text);
void pen_write(struct pen *pen, int style, const char *text);
void pen_format(struct pen *pen, int style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Repeats one character up to the pen's end. */
void pen_fill(struct pen *pen, int style, const char *glyph);

/* Writes into exactly `cells` cells. */
void pen_cell(struct pen *pen, int style, const char *text, int cells, bool to_right);

/* Breaks it at blanks over the lines from `y` on, of which the last is cut short. */
void pen_wrap(int y, int line_count, int style, const char *text);

/* One character in `ink` on `paper`, which is an ink too. Returns false if that cannot be shown. */
bool pen_blend(struct pen *pen, int ink, int paper, const char *glyph);
