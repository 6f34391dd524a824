#include "cli/profile/timeline.h"

#include <stdlib.h>
#include <string.h>

/* Keeps the steps of a flat stretch about evenly long. */
#define FLAT_BYTES (16 * KIB)
/* A spike of a millisecond is worth more than its area. */
#define SHORTEST_WORTH (100 * MILLISECOND)
/* The GPU's total matters most; the rest counts for this fraction. */
#define LESSER 16

uint64_t timeline_until(const struct timeline *timeline, size_t index)
{
    return index + 1 < timeline->count ? timeline->steps[index + 1].at : timeline->end;
}

static double raised_area(uint64_t first, uint64_t second, const double lengths[2])
{
    return first < second ? (double)(second - first) * lengths[0]
                          : (double)(first - second) * lengths[1];
}

/* How far joining a step with the next would falsify the picture. */
static double joining_cost(const struct timeline *timeline, size_t index)
{
    const struct step *a = &timeline->steps[index], *b = a + 1;
    const double lengths[2] = {
        (double)(b->at - a->at + SHORTEST_WORTH),
        (double)(timeline_until(timeline, index + 1) - b->at + SHORTEST_WORTH)};
    double cost =
        FLAT_BYTES * (lengths[0] + lengths[1]) + raised_area(a->host, b->host, lengths) / LESSER;
    for (size_t gpu = 0; gpu < MAX_GPUS; gpu++)
        cost += raised_area(level_total(&a->gpus[gpu]), level_total(&b->gpus[gpu]), lengths) +
                raised_area(a->gpus[gpu].written, b->gpus[gpu].written, lengths) / LESSER;
    return cost;
}

static void join(struct step *step, const struct step *next)
{
    step->host = max_u64(step->host, next->host);
    for (size_t gpu = 0; gpu < MAX_GPUS; gpu++)
        if (level_total(&next->gpus[gpu]) >= level_total(&step->gpus[gpu]))
            step->gpus[gpu] = next->gpus[gpu];
}

static int compare_costs(const void *a, const void *b)
{
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

/* Joins the cheapest eighth of the pairs. The last step has no length yet, and is left alone. */
static void thin(struct timeline *timeline)
{
    const size_t pairs = timeline->count - 2;
    double costs[TIMELINE_MOST_STEPS], sorted[TIMELINE_MOST_STEPS];
    for (size_t i = 0; i < pairs; i++)
        costs[i] = sorted[i] = joining_cost(timeline, i);
    qsort(sorted, pairs, sizeof(*sorted), compare_costs);

    size_t kept = 0;
    for (size_t i = 0; i < timeline->count; i++) {
        struct step *step = &timeline->steps[kept++];
        memmove(step, &timeline->steps[i], sizeof(*step));
        if (i < pairs && costs[i] <= sorted[pairs / 8])
            join(step, &timeline->steps[++i]);
    }
    timeline->count = kept;
}

void timeline_add(struct timeline *timeline, const struct step *step)
{
    if (timeline->count == TIMELINE_MOST_STEPS)
        thin(timeline);
    struct step *added = &timeline->steps[timeline->count++];
    *added = *step;
    added->at = timeline->end = max_u64(step->at, timeline->end);
}
