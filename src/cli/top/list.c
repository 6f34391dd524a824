#include "cli/top/list.h"

#include "cli/cli.h"
#include "cli/excess.h"
#include "cli/top/pen.h"

#include <stdio.h>
#include <stdlib.h>

#define WIDEST_JOB 40

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct list *list = context;
    const struct member *a = *(const struct member *const *)left;
    const struct member *b = *(const struct member *const *)right;
    int order = columns_compare(list->sort, a, b, list->gpus);
    if (!order)
        return a->serial < b->serial ? -1 : 1;
    return list->is_reversed ? -order : order;
}

void list_arrange(struct list *list, const struct roster *roster, const json_t *snapshot)
{
    const size_t size = sizeof(const struct member *);
    bool was_empty = !list->count;
    list->snapshot = snapshot;
    list->gpus = json_object_get(snapshot, "gpus");
    list->count = roster->count;
    list->rows = cli_allocated(reallocarray(list->rows, list->count + 1, size));
    for (size_t i = 0; i < list->count; i++)
        list->rows[i] = &roster->members[i];
    qsort_r(list->rows, list->count, size, compare_rows, list);

    if (was_empty && list->count && !list->selected)
        list->selected = list->rows[0]->serial;
    list->cursor = min_u64(list->cursor, less_u64(list->count, 1));
    for (size_t i = 0; i < list->count; i++)
        if (list->rows[i]->serial == list->selected)
            list->cursor = i;
}

void list_move(struct list *list, long rows)
{
    if (!list->count)
        return;
    if (list->rows[list->cursor]->serial != list->selected && rows == 1)
        rows = 0;
    list->cursor = rows < 0 ? less_u64(list->cursor, (uint64_t)-rows)
                            : min_u64(list->cursor + (uint64_t)rows, list->count - 1);
    list->selected = list->rows[list->cursor]->serial;
}

/* A column that is left out gets no cells. The job's name and the sorting column never are. */
static void fit_columns(const struct list *list, int width, int cells[COLUMN_COUNT])
{
    const bool has_limits = excess_is_possible(list->snapshot);
    int left = width - (columns[list->sort].cells + 1);
    cells[list->sort] = columns[list->sort].cells;
    for (int rank = 0; rank < COLUMN_COUNT; rank++) {
        for (enum column_id id = 0; id < COLUMN_COUNT; id++) {
            /* Limits tell little until a job has one of its own. */
            enum column_id peer = id == COLUMN_LIMIT && has_limits ? COLUMN_GPU : id;
            if (columns[peer].rank != rank || cells[id])
                continue;
            if (rank && columns[id].cells + 1 > left) {
                rank = COLUMN_COUNT;
                break;
            }
            cells[id] = columns[id].cells;
            left -= cells[id] + 1;
        }
    }
    cells[COLUMN_JOB] += left;
    if (cells[COLUMN_JOB] > WIDEST_JOB)
        cells[COLUMN_JOB] = WIDEST_JOB;
}

static void draw_heading(const struct list *list, int y, const int cells[COLUMN_COUNT])
{
    struct pen pen = pen_at(y);
    for (enum column_id id = 0; id < COLUMN_COUNT; id++) {
        if (!cells[id])
            continue;
        bool falls = columns[id].largest_first != list->is_reversed;
        const char *arrow = falls ? pen_glyph("▼", "v") : pen_glyph("▲", "^");
        char title[32];
        snprintf(title, sizeof(title), "%s%s", columns[id].title, id == list->sort ? arrow : "");
        pen_write(&pen, STYLE_HEADING, " ");
        pen_cell(&pen, STYLE_HEADING, title, cells[id], columns[id].numeric);
    }
}

static void draw_row(const struct list *list, const struct member *member, int y,
                     const int cells[COLUMN_COUNT])
{
    const bool is_selected = member->serial == list->selected;
    const int plain = INK_PLAIN | (is_selected ? STYLE_REVERSE : 0);
    const char *gap = is_selected ? ">" : " ";
    struct pen pen = pen_at(y);
    for (enum column_id id = 0; id < COLUMN_COUNT; id++) {
        if (!cells[id])
            continue;
        pen_write(&pen, plain, gap);
        gap = " ";
        struct pen cell = pen_take(&pen, cells[id]);
        int style = plain;
        if (id == COLUMN_STATE) {
            pen_write(&cell, member->colour, pen_state_glyph(member->state));
            pen_write(&cell, plain, " ");
            style = member->state == STATE_STUCK && !is_selected ? INK_ALARM | STYLE_BOLD : plain;
        } else if (id == COLUMN_JOB) {
            style = (is_selected ? plain : member->colour) | STYLE_BOLD;
        } else if (id == COLUMN_LIMIT && excess_of_job(list->snapshot, member->tenant)) {
            style = is_selected ? plain : INK_ALARM | STYLE_BOLD;
            pen_write(&cell, style, "!");
        }
        struct units_text buffer;
        pen_cell(&cell, style, columns_text(id, member, list->gpus, &buffer), cell.end - cell.x,
                 columns[id].numeric);
    }
}

void list_draw(struct list *list, int y, int height)
{
    list->shown = min_u64((uint64_t)height - 1, list->count);
    list->first_shown = min_u64(list->first_shown, list->cursor);
    list->first_shown = max_u64(list->first_shown, less_u64(list->cursor + 1, list->shown));
    list->first_shown = min_u64(list->first_shown, list->count - list->shown);

    int cells[COLUMN_COUNT] = {0};
    fit_columns(list, pen_at(y).end, cells);
    draw_heading(list, y, cells);
    for (size_t i = 0; i < list->shown; i++)
        draw_row(list, list->rows[list->first_shown + i], y + 1 + (int)i, cells);
}

void list_close(struct list *list)
{
    free(list->rows);
}
