/*
 * A sorted array, cut into runs so that an insertion moves little. With tsearch, which follows two
 * pointers a level, ten times the spans took over twenty times as long.
 */
#include "preload/memory/span.h"

#include <stdlib.h>
#include <string.h>

#define RUN_LENGTH 128

/* Leads to a span, or in the index to the run that has it as its last. */
struct span_entry {
    uint64_t last; /* address */
    void *target;
};

struct run {
    size_t count; /* never zero */
    struct span_entry entries[RUN_LENGTH];
};

/* The first entry that ends at or after the address, or `count`. */
static size_t first_from(const struct span_entry *entries, size_t count, uint64_t address)
{
    size_t low = 0;
    while (count > 0) {
        size_t half = count / 2;
        bool before = entries[low + half].last < address;
        low += before ? half + 1 : 0;
        count = before ? count - half - 1 : half;
    }
    return low;
}

static void insert_at(struct span_entry *entries, size_t *count, size_t at, struct span_entry entry)
{
    memmove(entries + at + 1, entries + at, ((*count)++ - at) * sizeof(entry));
    entries[at] = entry;
}

static void remove_at(struct span_entry *entries, size_t *count, size_t at)
{
    memmove(entries + at, entries + at + 1, (--*count - at) * sizeof(*entries));
}

static struct span_entry entry_for(struct run *run)
{
    return (struct span_entry){run->entries[run->count - 1].last, run};
}

/* Makes an empty run, and a place in the index for it. */
static struct run *new_run(struct span_map *map)
{
    struct span_entry *index = realloc(map->index, (map->count + 1) * sizeof(*index));
    if (!index)
        return NULL;
    map->index = index;
    return calloc(1, sizeof(struct run));
}

static bool split(struct span_map *map, size_t at)
{
    struct run *lower = map->index[at].target, *upper = new_run(map);
    if (!upper)
        return false;
    lower->count = upper->count = RUN_LENGTH / 2;
    memcpy(upper->entries, lower->entries + RUN_LENGTH / 2, sizeof(lower->entries) / 2);
    map->index[at] = entry_for(upper);
    insert_at(map->index, &map->count, at, entry_for(lower));
    return true;
}

static size_t run_for(const struct span_map *map, uint64_t address)
{
    return min_u64(first_from(map->index, map->count, address), map->count - 1);
}

bool span_insert(struct span_map *map, struct span *span)
{
    struct span_entry entry = {span->start + span->size - 1, span};
    if (span->size == 0 || entry.last < span->start || span_first(map, span->start, span->size))
        return false;
    if (map->count == 0) {
        struct run *first = new_run(map);
        if (!first)
            return false;
        map->index[map->count++] = (struct span_entry){entry.last, first};
    }
    size_t at = run_for(map, entry.last);
    if (((struct run *)map->index[at].target)->count == RUN_LENGTH) {
        if (!split(map, at))
            return false;
        at = run_for(map, entry.last);
    }
    struct run *run = map->index[at].target;
    insert_at(run->entries, &run->count, first_from(run->entries, run->count, entry.last), entry);
    map->index[at] = entry_for(run);
    return true;
}

void span_remove(struct span_map *map, struct span *span)
{
    size_t at = run_for(map, span->start);
    struct run *run = map->index[at].target;
    remove_at(run->entries, &run->count, first_from(run->entries, run->count, span->start));
    if (run->count > 0) {
        map->index[at] = entry_for(run);
        return;
    }
    free(run);
    remove_at(map->index, &map->count, at);
    if (map->count == 0) {
        free(map->index);
        map->index = NULL;
    }
}

void *span_first(const struct span_map *map, uint64_t start, uint64_t size)
{
    size_t at = first_from(map->index, map->count, start);
    if (at == map->count || size == 0)
        return NULL;
    const struct run *run = map->index[at].target;
    struct span *span = run->entries[first_from(run->entries, run->count, start)].target;
    return span->start <= start || span->start - start < size ? span : NULL;
}
