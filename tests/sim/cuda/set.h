/* A small set of pointers, in the order of their arrival. All zero is empty. */
#pragma once

#include "base.h"

struct set {
    void **items;
    size_t count;
};

static inline bool set_has(const struct set *set, const void *item)
{
    for (size_t i = 0; i < set->count; i++)
        if (set->items[i] == item)
            return true;
    return false;
}

/* For an item that is known to be new. */
static inline void set_append(struct set *set, void *item)
{
    set->items = must(reallocarray(set->items, set->count + 1, sizeof(void *)));
    set->items[set->count++] = item;
}

static inline void set_merge(struct set *set, const struct set *other)
{
    for (size_t i = 0; i < other->count; i++)
        if (!set_has(set, other->items[i]))
            set_append(set, other->items[i]);
}

static inline void set_clear(struct set *set)
{
    free(set->items);
    *set = (struct set){0};
}
