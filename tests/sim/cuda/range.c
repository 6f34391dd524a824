#include "range.h"

#include <search.h>

struct range_gap {
    struct range range;
    struct range_gap *next;
};

static int compare(const void *left, const void *right)
{
    const struct range *a = left, *b = right;
    if (a->start < b->start)
        return b->start - a->start >= a->size ? -1 : 0;
    return a->start - b->start >= b->size;
}

void range_insert(struct range_map *map, struct range *range)
{
    must(tsearch(range, &map->root, compare));
}

void range_remove(struct range_map *map, struct range *range)
{
    tdelete(range, &map->root, compare);
}

void *range_find(const struct range_map *map, uint64_t start, uint64_t size)
{
    void **found = tfind(&(struct range){start, size}, &map->root, compare);
    return found ? *found : NULL;
}

static void insert_gap(struct range_gap **link, uint64_t start, uint64_t size)
{
    struct range_gap *gap = NEW(struct range_gap);
    *gap = (struct range_gap){{start, size}, *link};
    *link = gap;
}

static void remove_gap(struct range_gap **link)
{
    struct range_gap *gap = *link;
    *link = gap->next;
    free(gap);
}

bool range_take(struct range_supply *supply, uint64_t size, uint64_t alignment, uint64_t lowest,
                uint64_t *start)
{
    for (struct range_gap **link = &supply->first; *link; link = &(*link)->next) {
        struct range *gap = &(*link)->range;
        uint64_t at = round_up(max_u64(gap->start, lowest), alignment);
        if (!range_covers(gap, at, size))
            continue;
        if (at + size < range_end(gap))
            insert_gap(&(*link)->next, at + size, range_end(gap) - at - size);
        gap->size = at - gap->start;
        if (!gap->size)
            remove_gap(link);
        *start = at;
        return true;
    }
    return false;
}

void range_give(struct range_supply *supply, uint64_t start, uint64_t size)
{
    struct range_gap **link = &supply->first;
    while (*link && range_end(&(*link)->range) < start)
        link = &(*link)->next;
    if (*link && range_end(&(*link)->range) == start)
        (*link)->range.size += size;
    else
        insert_gap(link, start, size);

    struct range_gap *gap = *link;
    if (gap->next && gap->next->range.start == range_end(&gap->range)) {
        gap->range.size += gap->next->range.size;
        remove_gap(&gap->next);
    }
}

void range_clear(struct range_supply *supply)
{
    while (supply->first)
        remove_gap(&supply->first);
}
