/*
 * The address map with the given number of allocations: the seconds to insert them all, find each
 * by an address inside it, and remove them all, in random orders. The best of a few rounds.
 */
#include "preload/memory/span.h"

#include "measure.h"

#include <stdio.h>
#include <stdlib.h>

#define ROUNDS 5

static void shuffle(struct span **spans, size_t count)
{
    for (size_t i = count; i > 1; i--) {
        size_t other = (size_t)lrand48() % i;
        struct span *last = spans[i - 1];
        spans[i - 1] = spans[other];
        spans[other] = last;
    }
}

static double time_round(struct span **spans, size_t count)
{
    struct span_map map = {0};
    uint64_t start = clock_now();
    shuffle(spans, count);
    for (size_t i = 0; i < count; i++)
        REQUIRE(span_insert(&map, spans[i]));
    shuffle(spans, count);
    for (size_t i = 0; i < count; i++)
        REQUIRE(span_at(&map, spans[i]->start + KIB) == spans[i]);
    shuffle(spans, count);
    for (size_t i = 0; i < count; i++)
        span_remove(&map, spans[i]);
    return measure_since(start);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    size_t count = strtoull(argv[1], NULL, 10);
    struct span *spans = calloc(count, sizeof(*spans));
    struct span **order = calloc(count, sizeof(struct span *));
    REQUIRE(count && spans && order);
    for (size_t i = 0; i < count; i++) {
        spans[i] = (struct span){.start = GIB + i * PAGE_BYTES, .size = MIB};
        order[i] = &spans[i];
    }

    double best = time_round(order, count);
    for (size_t round = 1; round < ROUNDS; round++) {
        double seconds = time_round(order, count);
        best = seconds < best ? seconds : best;
    }
    printf("{\"seconds\": %g}\n", best);
    free(order);
    free(spans);
    check_finish();
}
