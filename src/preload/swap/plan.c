#include "preload/swap/plan.h"

#include "common/scale.h"
#include "preload/device.h"

#include <string.h>

static int descending(uint64_t a, uint64_t b)
{
    return (a < b) - (a > b);
}

/* The last key takes turns between blocks, so that several GPUs work at once. */
static int compare(const void *left, const void *right)
{
    const struct extent *a = *(struct extent *const *)left, *b = *(struct extent *const *)right;
    int order = descending(a->blank, b->blank);
    if (!order)
        order = descending(a->copy != NULL, b->copy != NULL);
    if (!order)
        order = descending(a->size, b->size);
    return order ? order : descending(b->offset, a->offset);
}

bool plan_all(enum place place, struct plan *plan)
{
    size_t most = 1;
    struct block *block;
    TAILQ_FOREACH (block, &blocks, link)
        most += block->extent_count;
    *plan = (struct plan){.extents = calloc(most, sizeof(void *))};
    if (!plan->extents)
        return false;
    TAILQ_FOREACH (block, &blocks, link)
        for (size_t i = 0; !block->fixed && i < block->extent_count; i++)
            if (block->extents[i].place == place)
                plan->extents[plan->count++] = &block->extents[i];
    qsort(plan->extents, plan->count, sizeof(void *), compare);
    return true;
}

/* Moves extents from the unchosen rest to the end of the chosen ones. */
static void choose(struct plan *plan, size_t *chosen, uint64_t left[MAX_GPUS], bool oversized)
{
    for (size_t i = *chosen; i < plan->count; i++) {
        struct extent *extent = plan->extents[i];
        int gpu = extent->block->gpu;
        if (left[gpu] == 0 ||
            (!oversized && less_u64(extent->size, left[gpu]) >= scale_extent(devices[gpu].total)))
            continue;
        left[gpu] = less_u64(left[gpu], extent->size);
        plan->extents[i] = plan->extents[*chosen];
        plan->extents[(*chosen)++] = extent;
    }
}

bool plan_eviction(const uint64_t bytes[MAX_GPUS], struct plan *plan)
{
    if (!plan_all(RESIDENT, plan))
        return false;
    uint64_t left[MAX_GPUS];
    memcpy(left, bytes, sizeof(left));
    size_t chosen = 0;
    choose(plan, &chosen, left, false);
    choose(plan, &chosen, left, true);
    plan->count = chosen;
    return true;
}

void plan_free(struct plan *plan)
{
    free(plan->extents);
}
