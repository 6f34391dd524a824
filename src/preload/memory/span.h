/* An address map: disjoint ranges, found by any address inside them in logarithmic time. */
#pragma once

#include "common/base.h"

/* The first member of whatever it describes. */
struct span {
    uint64_t start, size;
};

struct span_map {
    struct span_entry *index;
    size_t count;
};

/* False if it overlaps another, or the host is out of memory. */
bool span_insert(struct span_map *map, struct span *span);

/* It must be in the map, and as it was. */
void span_remove(struct span_map *map, struct span *span);

/* The lowest span that overlaps the range, or NULL. */
void *span_first(const struct span_map *map, uint64_t start, uint64_t size);

static inline void *span_at(const struct span_map *map, uint64_t address)
{
    return span_first(map, address, 1);
}

static inline uint64_t span_end(const struct span *span)
{
    return span->start + span->size;
}
