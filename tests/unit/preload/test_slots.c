#include "preload/memory/slots.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static bool model[SLOT_COUNT];

static unsigned model_find(unsigned count)
{
    for (unsigned i = 0, run = 0; i < SLOT_COUNT; i++)
        if ((run = model[i] ? 0 : run + 1) == count)
            return i + 1 - count;
    return SLOT_COUNT;
}

static void agrees_with_a_plain_array(void **state)
{
    (void)state;
    struct slots slots = {0};
    unsigned seed = 1;
    for (int step = 0; step < 5000; step++) {
        unsigned count = 1 + (unsigned)rand_r(&seed) % (1U << rand_r(&seed) % 12);
        unsigned first = (unsigned)rand_r(&seed) % (SLOT_COUNT - count + 1);
        bool used = rand_r(&seed) % 2;
        slots_mark(&slots, first, count, used);
        memset(model + first, used, count);

        assert_int_equal(slots_find(&slots, count), model_find(count));
        unsigned longest = slots_longest_run(&slots);
        assert_int_equal(model_find(longest + 1), SLOT_COUNT);
        assert_true(longest == 0 || model_find(longest) < SLOT_COUNT);
    }
}

static void an_empty_slab_is_one_run_and_a_full_one_has_none(void **state)
{
    (void)state;
    struct slots slots = {0};
    assert_int_equal(slots_longest_run(&slots), SLOT_COUNT);
    slots_mark(&slots, 0, SLOT_COUNT, true);
    assert_int_equal(slots_longest_run(&slots), 0);
    assert_int_equal(slots_find(&slots, 1), SLOT_COUNT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_a_plain_array),
        cmocka_unit_test(an_empty_slab_is_one_run_and_a_full_one_has_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
