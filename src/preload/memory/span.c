#include "preload/memory/span.h"

#include <search.h>

/* Overlapping ranges are equal. Sizes are never added, since a program's may wrap. */
static int compare(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    if (a->start < b->start)
        return b->start - a->start < a->size ? 0 : -1;
    return a->start - b->start < b->size ? 0 : 1;
}

bool span_insert(struct span_map *map, struct span *span)
{
    struct span **slot = tsearch(span, &map->root, compare);
    return slot && *slot == span;
}

void span_remove(struct span_map *map, struct span *span)
{
    tdelete(span, &map->root, compare);
}

void *span_first(const struct span_map *map, uint64_t start, uint64_t size)
{
    struct span wanted = {start, size}, *lowest = NULL, **slot;
    while (wanted.size > 0 && (slot = tfind(&wanted, &map->root, compare))) {
        lowest = *slot;
        wanted.size = less_u64(lowest->start, start);
    }
    return lowest;
}
