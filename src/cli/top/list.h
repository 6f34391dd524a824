/* The list of tenants: its order, its selection, and the part that is on the screen. */
#pragma once

#include "cli/top/columns.h"

struct list {
    enum column_id sort;
    bool is_reversed;
    const json_t *snapshot, *gpus;
    const struct member **rows;
    size_t count;
    /* A member's serial. When that tenant ends nobody is selected, so that no key hits another. */
    uint64_t selected;
    size_t cursor; /* where the selection is, or was */
    size_t first_shown, shown;
};

/* Needed after each change of the roster, into which the list points, or of the order. */
void list_arrange(struct list *list, const struct roster *roster, const json_t *snapshot);

void list_move(struct list *list, long rows);

/* The heading, and as many rows as fit in `height` lines in all. */
void list_draw(struct list *list, int y, int height);

void list_close(struct list *list);
