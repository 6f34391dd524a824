/* Ranges of addresses: a map of ranges that do not overlap, and a first-fit allocator. */
#pragma once

#include "base.h"

/* The first member of whatever a map holds. */
struct range {
    uint64_t start, size;
};

struct range_map {
    void *root;
};

/* The free parts of something, in rising order. All zero has none. */
struct range_supply {
    struct range_gap *first;
};

static inline uint64_t range_end(const struct range *range)
{
    return range->start + range->size;
}

static inline bool range_covers(const struct range *range, uint64_t start, uint64_t size)
{
    return start >= range->start && size <= range->size &&
           start - range->start <= range->size - size;
}

static inline bool range_overlaps(const struct range *a, const struct range *b)
{
    return a->start < range_end(b) && b->start < range_end(a);
}

void range_insert(struct range_map *map, struct range *range);
void range_remove(struct range_map *map, struct range *range);

/* Any entry that overlaps, or NULL. */
void *range_find(const struct range_map *map, uint64_t start, uint64_t size);

/* Takes the lowest free range that starts at or above `lowest`. */
bool range_take(struct range_supply *supply, uint64_t size, uint64_t alignment, uint64_t lowest,
                uint64_t *start);
void range_give(struct range_supply *supply, uint64_t start, uint64_t size);
void range_clear(struct range_supply *supply);
