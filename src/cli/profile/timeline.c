#include "cli/profile/timeline.h"

#include <stdlib.h>
#include <string.h>

/* Keeps the steps of a flat stretch about evenly long. */
#define FLAT_BYTES (16 * KIB)
/* A spike of a millisecond is worth more than its area. */
#define SHORTEST_WORTH (100 * MILLISECOND)
/* The GPU's total matters most; the rest counts for this fraction. */
#define LESSER 16
/* A block is reported before its request is, and outlasts that by the time of a scan. */
#define REQUEST_LAG (500 * MILLISECOND)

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

/* Else the bytes of a short spike would show as rounding. */
static void align_requests(struct timeline *timeline, size_t gpu)
{
    struct step *steps = timeline->steps;
    for (size_t first = 0, end; first < timeline->count; first = end) {
        const uint64_t allocated = steps[first].gpus[gpu].allocated;
        for (end = first; end < timeline->count && steps[end].gpus[gpu].allocated == allocated;)
            end++;
        const uint64_t until = timeline_until(timeline, end - 1);
        size_t most = first;
        for (size_t i = first; i < end && steps[i].at - steps[first].at < REQUEST_LAG; i++)
            if (steps[i].gpus[gpu].requested >= steps[most].gpus[gpu].requested)
                most = i;
        for (size_t i = first; i < most; i++)
            steps[i].gpus[gpu].requested = steps[most].gpus[gpu].requested;
        for (size_t i = first + 1; i < end; i++)
            if (until - steps[i].at < REQUEST_LAG)
                steps[i].gpus[gpu].requested =
                    max_u64(steps[i].gpus[gpu].requested, steps[i - 1].gpus[gpu].requested);
    }
}

/* What `from` knows of the memory that it shares with its neighbour. */
static uint64_t shared(uint64_t part, const struct level *from, const struct level *neighbour)
{
    return less_u64(part, less_u64(from->requested, neighbour->requested));
}

void timeline_refine(struct timeline *timeline, size_t gpu)
{
    align_requests(timeline, gpu);
    /* Memory counts as written from its allocation on, and what is blank now was so before. */
    for (size_t i = timeline->count; i-- > 1;) {
        const struct level *later = &timeline->steps[i].gpus[gpu];
        struct level *level = &timeline->steps[i - 1].gpus[gpu];
        level->written = max_u64(level->written, shared(later->written, later, level));
        level->blank = min_u64(max_u64(level->blank, shared(later->blank, later, level)),
                               level->requested - level->written);
    }
    for (size_t i = 1; i < timeline->count; i++) {
        const struct level *earlier = &timeline->steps[i - 1].gpus[gpu];
        struct level *level = &timeline->steps[i].gpus[gpu];
        level->written = max_u64(level->written, shared(earlier->written, earlier, level));
        level->blank = min_u64(level->blank, level->requested - level->written);
    }
}
