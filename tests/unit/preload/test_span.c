#include "preload/memory/span.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define COUNT 1000

static struct span spans[COUNT];
static struct span_map map;

/* Span i covers [100 i + 100, 100 i + 150). */
static int fill(void **state)
{
    (void)state;
    for (uint64_t i = 0; i < COUNT; i++) {
        uint64_t scattered = i * 37 % COUNT;
        spans[scattered] = (struct span){100 * scattered + 100, 50};
        assert_true(span_insert(&map, &spans[scattered]));
    }
    return 0;
}

static int empty(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT; i++)
        span_remove(&map, &spans[i]);
    return map.count != 0;
}

static void finds_a_span_from_its_first_byte_to_its_last(void **state)
{
    (void)state;
    assert_null(span_at(&map, 499));
    assert_ptr_equal(span_at(&map, 500), &spans[4]);
    assert_ptr_equal(span_at(&map, 549), &spans[4]);
    assert_null(span_at(&map, 550));
}

static void finds_the_lowest_of_several(void **state)
{
    (void)state;
    for (uint64_t i = 0; i + 1 < COUNT; i++) {
        assert_ptr_equal(span_first(&map, spans[i].start + 49, 5000), &spans[i]);
        assert_ptr_equal(span_first(&map, spans[i].start + 50, UINT64_MAX), &spans[i + 1]);
        assert_null(span_first(&map, spans[i].start + 50, 50));
    }
    assert_null(span_first(&map, 500, 0));
}

static void refuses_an_overlap(void **state)
{
    (void)state;
    struct span overlapping = {549, 10};
    assert_false(span_insert(&map, &overlapping));
    assert_null(span_at(&map, 555));
}

static void agrees_with_a_plain_array(void **state)
{
    (void)state;
    static bool removed[COUNT];
    unsigned seed = 1;
    for (int step = 0; step < 40000; step++) {
        /* In turns the map mostly empties and mostly fills, so that runs end and split. */
        size_t i = (size_t)rand_r(&seed) % COUNT;
        bool remove = (rand_r(&seed) % 200 > 0) == (step / 10000 % 2 == 0);
        if (remove && !removed[i])
            span_remove(&map, &spans[i]);
        else if (!remove && removed[i])
            assert_true(span_insert(&map, &spans[i]));
        removed[i] = remove;

        size_t first = (size_t)rand_r(&seed) % COUNT, next = first;
        while (next < COUNT && removed[next])
            next++;
        assert_ptr_equal(span_first(&map, spans[first].start, UINT64_MAX),
                         next < COUNT ? &spans[next] : NULL);
    }
    for (size_t i = 0; i < COUNT; i++)
        assert_int_equal(span_insert(&map, &spans[i]), removed[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_a_span_from_its_first_byte_to_its_last),
        cmocka_unit_test(finds_the_lowest_of_several),
        cmocka_unit_test(refuses_an_overlap),
        cmocka_unit_test(agrees_with_a_plain_array),
    };
    return cmocka_run_group_tests(tests, fill, empty);
}
