#include "cli/top/pages.h"

#include "cli/top/pen.h"

#include <stdio.h>

#define WIDEST_JOB 40
#define TIME_CELLS 11
#define FIGURE_CELLS 11

static int limit_scroll(int scroll, size_t line_count, int height)
{
    return (int)min_u64((uint64_t)scroll, less_u64(line_count, (uint64_t)height));
}

/* The cells are: time, pid, job, move, and three figures. */
static void draw_move_line(int y, int style, int job_style, const char *const cells[7])
{
    struct pen pen = pen_at(y);
    const int figures = pen.end >= 76 ? 3 : pen.end >= 65 ? 2 : 0;
    int job_cells = pen.end - TIME_CELLS - 18 - figures * FIGURE_CELLS;
    pen_cell(&pen, style, cells[0], TIME_CELLS - 1, false);
    pen_cell(&pen, style, cells[1], 8, true);
    pen_take(&pen, 1);
    pen_cell(&pen, job_style, cells[2], job_cells > WIDEST_JOB ? WIDEST_JOB : job_cells, false);
    pen_take(&pen, 1);
    pen_cell(&pen, style, cells[3], 9, false);
    for (int i = 0; i < figures; i++)
        pen_cell(&pen, style, cells[4 + i], FIGURE_CELLS, true);
}

static void draw_move(const struct move *move, int y)
{
    const struct moves *moved = &move->moved;
    char when[16] = "", what[32] = "in";
    struct tm local;
    if (localtime_r(&move->seen_at, &local))
        strftime(when, sizeof(when), "%H:%M:%S", &local);
    if (moved->evictions > 1)
        snprintf(what, sizeof(what), "%u outs", (unsigned)moved->evictions);
    else if (moved->evictions)
        snprintf(what, sizeof(what), "%s", moved->copied_in ? "out, in" : "out");
    const struct units_text none = {"-"};
    struct units_text out =
        moved->evictions || moved->copied_out ? units_size(moved->copied_out) : none;
    struct units_text in =
        !moved->evictions || moved->copied_in ? units_size(moved->copied_in) : none;
    struct units_text took = units_duration(moved->duration);
    draw_move_line(
        y, INK_PLAIN, move->colour | STYLE_BOLD,
        (const char *[]){when, move->pid.text, move->job, what, out.text, in.text, took.text});
}

int pages_draw_moves(const struct history *history, int y, int height, int scroll)
{
    draw_move_line(
        y, STYLE_HEADING, STYLE_HEADING,
        (const char *[]){"HAND-OVERS", "PID", "JOB", "MOVE", "COPIED OUT", "COPIED IN", "TOOK"});
    if (!history->move_count) {
        struct pen pen = pen_at(y + 1);
        pen_write(&pen, INK_GREY, "None since top started.");
    }
    scroll = limit_scroll(scroll, min_u64(history->move_count, HISTORY_MOVES), height - 1);
    for (int i = 0; i < height - 1; i++) {
        const struct move *move = history_move(history, (size_t)scroll + (size_t)i);
        if (move)
            draw_move(move, y + 1 + i);
    }
    return scroll;
}

int pages_draw_help(int y, int height, int scroll)
{
    const char *const lines[][2] = {
        {"Up Down k j", "Select a tenant; also PgUp, PgDn, Home and End"},
        {"Left Right < >", "Sort by another column; also s. S reverses the order"},
        {"e", "Evict it: its memory moves to the host until its next GPU call"},
        {"p r", "Pause it: the same, but it stays out. Resume it"},
        {"+ -", "Raise or lower its job's priority"},
        {"o", "List the hand-overs"},
        {"? q", "Show this help. Quit"},
        {"", ""},
        {pen_state_glyph(STATE_RUNNING), "In a bar: a running tenant, with its overhead"},
        {pen_state_glyph(STATE_IDLE), "An idle one"},
        {pen_state_glyph(STATE_WAITING), "One that waits for room, or is moving in"},
        {pen_state_glyph(STATE_STUCK), "A stuck one, which cannot be moved"},
        {pen_state_glyph(STATE_EVICTED), "What is left of an evicted, paused or parked one"},
        {"+", "Tenants' memory whose owner is unknown"},
        {"x", "Foreign programs, and the driver's own reserve"},
        {pen_glyph("·", "."), "Free memory"},
        {pen_glyph("▲", "^"), "Under a chart: an eviction. The column OUTS counts them"},
        {"?", "Unknown"},
    };
    scroll = limit_scroll(scroll, COUNT_OF(lines), height);
    for (int i = 0; i < height && scroll + i < (int)COUNT_OF(lines); i++) {
        struct pen pen = pen_at(y + i);
        pen_cell(&pen, STYLE_HEADING, lines[scroll + i][0], 16, false);
        pen_write(&pen, INK_PLAIN, lines[scroll + i][1]);
    }
    return scroll;
}
