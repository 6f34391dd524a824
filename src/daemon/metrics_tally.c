#include "daemon/metrics_tally.h"

#include "daemon/metrics.h"

#include <search.h>
#include <stdlib.h>

const unsigned metrics_bounds[METRICS_BUCKETS] = {10,   25,   50,   100,   250,   500,
                                                  1000, 2500, 5000, 10000, 30000, 60000};
struct metrics_totals metrics_totals;

static void *tallies;

static int compare(const void *a, const void *b)
{
    uintptr_t first = (uintptr_t)((const struct metrics_tally *)a)->tenant;
    uintptr_t second = (uintptr_t)((const struct metrics_tally *)b)->tenant;
    return (first > second) - (first < second);
}

static struct metrics_tally *find(const struct tenant *tenant)
{
    void *const *node = tfind(&(struct metrics_tally){.tenant = tenant}, &tallies, compare);
    return node ? *node : NULL;
}

struct metrics_tally *metrics_tally_of(const struct tenant *tenant)
{
    static uint64_t count;
    struct metrics_tally *tally = find(tenant);
    if (tally || !(tally = malloc(sizeof(*tally))))
        return tally;
    *tally = (struct metrics_tally){.tenant = tenant, .number = ++count};
    if (tsearch(tally, &tallies, compare))
        return tally;
    free(tally);
    return NULL;
}

static void observe(struct metrics_histogram *histogram, uint64_t nanoseconds)
{
    for (size_t i = 0; i < METRICS_BUCKETS; i++)
        histogram->within[i] += nanoseconds <= metrics_bounds[i] * MILLISECOND;
    histogram->count++;
    histogram->nanoseconds += nanoseconds;
}

/*
 * An eviction is a run of reports with WIRE_CHANGING, and then one that counts it. What it skipped
 * is known only at that end, since copies to disk are reported ahead of their extents.
 */
static void count_change(struct metrics_tally *tally, const struct metrics_reading *now,
                         bool is_changing)
{
    const struct metrics_reading *last = &tally->last;
    uint64_t copied = less_u64(now->copied_out, last->copied_out);
    metrics_totals.copied_out += copied;
    metrics_totals.copied_in += less_u64(now->copied_in, last->copied_in);
    tally->copied += copied;
    tally->leaving += less_u64(now->swapped, last->swapped);

    bool evicted = now->evictions > last->evictions;
    if (now->handover > last->handover)
        observe(evicted ? &metrics_totals.out : &metrics_totals.in, now->handover - last->handover);
    uint64_t skipped = evicted ? less_u64(tally->leaving, tally->copied) : 0;
    tally->skipped += skipped;
    metrics_totals.skipped += skipped;
    if (evicted || !is_changing)
        tally->leaving = tally->copied = 0;
}

void metrics_note_report(const struct tenant *tenant)
{
    struct metrics_tally *tally = metrics_tally_of(tenant);
    if (!tally)
        return;
    const struct wire_report *report = &tenant->report;
    struct metrics_reading now = {report->evictions, report->copied_out, report->copied_in,
                                  report->handover, 0};
    for (EACH_GPU(gpu, tenant->gpus))
        now.swapped += report->gpus[gpu].swapped;
    /* The first report may sum up a long life under an earlier daemon. */
    if (tally->has_reported)
        count_change(tally, &now, report->flags & WIRE_CHANGING);
    tally->has_reported = true;
    tally->last = now;
}

void metrics_note_departure(const struct tenant *tenant)
{
    struct metrics_tally *tally = find(tenant);
    if (!tally)
        return;
    tdelete(tally, &tallies, compare);
    free(tally);
}
