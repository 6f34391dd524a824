#include "cli/top/cards.h"

#include "cli/shared/field.h"
#include "cli/top/draw.h"
#include "cli/top/stack.h"

#include <stdio.h>

#define EIGHTHS 8
#define TALLEST_CHART 8
#define LINES_BESIDE_CHART 4 /* the heading, the bar, the axis and a blank */
#define SCALE_CELLS 10
#define SHORTEST_LABEL 5

static void draw_part(const struct part *part, void *context)
{
    struct area area = draw_take_area(context, part->cells);
    if (!part->member) {
        const char *glyph = part->kind == PART_FREE ? draw_glyph("·", ".") : "+";
        draw_fill(&area, INK_GREY, part->kind == PART_FOREIGN ? "x" : glyph);
        return;
    }
    const struct member *member = part->member;
    const char *job = field_text(member->tenant, "job");
    if (!draw_has_colour() && part->cells > 1)
        draw_text(&area, INK_PLAIN, "|");
    /* As in the table, the state's pattern comes before the name. */
    int room = area.end - area.x - 3;
    if (room >= SHORTEST_LABEL || room >= draw_width(job)) {
        int style = member->colour | STYLE_REVERSE;
        draw_text(&area, member->colour, draw_state_glyph(member->state));
        draw_text(&area, style, " ");
        draw_cell(&area, style, job, room < draw_width(job) ? room : draw_width(job), false);
        draw_text(&area, style, " ");
    }
    draw_fill(&area, member->colour, draw_state_glyph(member->state));
}

static void draw_bar(const struct top *top, const json_t *gpu, struct area area)
{
    if (!stack_walk(gpu, &top->tenants, area.end - area.x, draw_part, &area))
        draw_fill(&area, INK_GREY, "?");
}

static int ink_of(int holder)
{
    return holder < TENANT_COLOURS ? holder : INK_GREY;
}

/* Without colour, shades tell the tenants apart. */
static const char *solid(int holder)
{
    static const char *const unicode[] = {"█", "▒", "▓", "░"}, *const ascii[] = {"#", "=", "%",
                                                                                 "-"};
    if (holder == HISTORY_NO_TENANT)
        return draw_has_colour() ? draw_glyph("█", "x") : "x";
    size_t shade = draw_has_colour() ? 0 : (size_t)holder % COUNT_OF(unicode);
    return draw_glyph(unicode[shade], ascii[shade]);
}

static const char *partial(int eighths)
{
    static const char *const unicode[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const ascii[] = {" ", "_", "_", ".", ".", ":", ":", "#", "#"};
    return draw_glyph(unicode[eighths], ascii[eighths]);
}

/* `row` counts from the bottom. A cell shows two holders at most: the lowest, and one above it. */
static void draw_chart_cell(struct area *area, const struct sample *sample, int row, int rows)
{
    int holders[EIGHTHS], used = 0, lowest = 0;
    for (int i = 0; i < EIGHTHS; i++) {
        int level = (2 * (row * EIGHTHS + i) + 1) * HISTORY_LEVELS / (2 * rows * EIGHTHS);
        holders[i] = sample->levels[level];
        used += holders[i] != HISTORY_FREE;
        lowest += lowest == i && holders[i] == holders[0];
    }
    int most = rows == 1 ? sample->largest : holders[used / 2];
    if (used < EIGHTHS || rows == 1)
        draw_text(area, ink_of(most), partial(used || row ? used : 1));
    else if (lowest == EIGHTHS ||
             !draw_blend(area, ink_of(holders[0]), ink_of(holders[(lowest + EIGHTHS - 1) / 2]),
                         partial(lowest)))
        draw_text(area, ink_of(most), solid(most));
}

/* The latest sample is at the right. */
static void draw_chart_row(const struct top *top, const json_t *gpu, struct area area, int row,
                           int rows)
{
    while (area.x < area.end) {
        const struct sample *sample =
            history_sample(&top->history, gpu, (size_t)(area.end - area.x - 1));
        if (sample && sample->known)
            draw_chart_cell(&area, sample, row, rows);
        else
            draw_text(&area, INK_GREY, sample && !row ? "?" : " ");
    }
}

static void draw_axis(const struct top *top, const json_t *gpu, struct area area)
{
    uint64_t span = (uint64_t)(area.end - area.x - SCALE_CELLS) * top->feed.interval;
    char label[40];
    snprintf(label, sizeof(label), "-%s ", units_duration(span).text);
    draw_cell(&area, INK_GREY, label, SCALE_CELLS, true);
    while (area.x < area.end) {
        const struct sample *sample =
            history_sample(&top->history, gpu, (size_t)(area.end - area.x - 1));
        if (sample && sample->known && sample->had_eviction)
            draw_text(&area, INK_PLAIN, draw_glyph("▲", "^"));
        else
            draw_text(&area, INK_GREY, draw_glyph("─", "-"));
    }
}

/* The figures that fit beside the name. Two are joined before any is left out. */
static void draw_heading(const json_t *gpu, struct area area)
{
    const int least_name = 16;
    uint64_t foreign = field_measure(gpu, "foreign_bytes"),
             driver = field_measure(gpu, "reserved_bytes");
    bool known = foreign != FIELD_UNKNOWN && driver != FIELD_UNKNOWN;
    draw_format(&area, STYLE_HEADING, "GPU %-2s ", field_count(gpu, "index").text);
    const int room = area.end - area.x;
    char figures[192];
    int first =
        snprintf(figures, sizeof(figures), "  tenants %s", field_size(gpu, "tenant_bytes").text);
    int second = first + snprintf(figures + first, sizeof(figures) - (size_t)first, "  free %s",
                                  field_size(gpu, "free_bytes").text);
    char *rest = figures + second;
    const size_t size = sizeof(figures) - (size_t)second;
    snprintf(rest, size, "  foreign %s  driver %s", field_size(gpu, "foreign_bytes").text,
             field_size(gpu, "reserved_bytes").text);
    if (draw_width(figures) > room - least_name)
        snprintf(rest, size, "  others %s", known ? units_size(foreign + driver).text : "unknown");
    if (draw_width(figures) > room - least_name)
        figures[second <= room - least_name ? second : first <= room ? first : 0] = '\0';
    draw_cell(&area, STYLE_HEADING, field_text(gpu, "name"),
              area.end - area.x - draw_width(figures), false);
    draw_text(&area, INK_PLAIN, figures);
}

static void draw_full(const struct top *top, const json_t *gpu, int y, int rows)
{
    draw_heading(gpu, draw_line_area(y));
    for (int row = 0; row < rows; row++) {
        struct area area = draw_line_area(y + rows - row);
        const char *bottom = row ? "" : "0";
        draw_cell(&area, INK_GREY, row == rows - 1 ? field_size(gpu, "total_bytes").text : bottom,
                  SCALE_CELLS - 1, true);
        draw_text(&area, INK_GREY, draw_glyph("│", "|"));
        draw_chart_row(top, gpu, area, row, rows);
    }
    draw_axis(top, gpu, draw_line_area(y + rows + 1));
    struct area area = draw_line_area(y + rows + 2);
    draw_cell(&area, INK_GREY, "now ", SCALE_CELLS, true);
    draw_bar(top, gpu, area);
}

static void draw_brief(const struct top *top, const json_t *gpu, int y, bool has_heading)
{
    const int figure_cells = 21;
    struct area area = draw_line_area(y);
    const int chart_cells = area.end >= 60 ? area.end / 6 : 0;
    const bool has_figures = !has_heading && area.end >= 44;
    if (has_heading)
        draw_take_area(&area, 7);
    else
        draw_format(&area, STYLE_HEADING, "GPU %-2s ", field_count(gpu, "index").text);
    draw_bar(
        top, gpu,
        draw_take_area(&area, area.end - area.x - chart_cells - (has_figures ? figure_cells : 0)));
    if (has_figures) {
        uint64_t used = stack_used(gpu);
        char figures[80];
        snprintf(figures, sizeof(figures), "%s/%s",
                 used == FIELD_UNKNOWN ? "unknown" : units_size(used).text,
                 field_size(gpu, "total_bytes").text);
        draw_cell(&area, INK_PLAIN, figures, figure_cells, true);
    }
    draw_take_area(&area, 1);
    draw_chart_row(top, gpu, area, 0, 1);
}

int cards_draw(const struct top *top, int y, int height)
{
    const json_t *gpus = json_object_get(top->feed.snapshot, "gpus");
    const int count = (int)json_array_size(gpus);
    if (!count || height < 1)
        return 0;
    int each = (height + 1) / count;
    if (each > LINES_BESIDE_CHART + TALLEST_CHART)
        each = LINES_BESIDE_CHART + TALLEST_CHART;
    if (each > LINES_BESIDE_CHART) {
        for (int i = 0; i < count; i++)
            draw_full(top, json_array_get(gpus, (size_t)i), y + i * each,
                      each - LINES_BESIDE_CHART);
        return count * each - 1;
    }

    const bool has_heading = height >= 2 * count;
    const int shown = count <= height ? count : height - 1;
    int line = y;
    for (int i = 0; i < shown; i++) {
        const json_t *gpu = json_array_get(gpus, (size_t)i);
        if (has_heading)
            draw_heading(gpu, draw_line_area(line++));
        draw_brief(top, gpu, line++, has_heading);
    }
    if (shown < count) {
        struct area area = draw_line_area(line++);
        draw_format(&area, INK_GREY, "%d GPUs need a taller window", count - shown);
    }
    return line - y;
}
