#include "model.h"

#include <stdlib.h>

#define KERNEL (400 * MICROSECOND)

static void assert_duties(const struct model *model, bool shows, bool yields, bool shares)
{
    model_run(0);
    assert_int_equal(model->duties.shows & 1, shows);
    assert_int_equal(model->duties.yields, yields);
    assert_int_equal(model->duties.shares, shares);
}

static enum beacon_hold verdict_on(struct model *model)
{
    return compute_yield(&model->view, 0, model->duties.shares, &model->hunger, model_now).why;
}

static void one_alone_and_equals_of_one_user_have_no_duties(void **state)
{
    (void)state;
    struct model *first = model_add(0, KERNEL);
    model_rank(first, WIRE_LOW);
    assert_duties(first, false, false, false);
    for (int i = 0; i < 3; i++)
        model_rank(model_add(0, KERNEL), WIRE_LOW);
    assert_duties(first, false, false, false);
}

static void users_are_left_to_the_card_while_its_slices_are_fair(void **state)
{
    (void)state;
    struct model *first = model_add(1, KERNEL), *second = model_add(2, KERNEL);
    second->who.tier = 2; /* and neither counts against another user */
    second->who.share = 9;
    assert_duties(first, false, false, false);
    second->who.weight = 9;
    assert_duties(first, true, false, true);
    second->who.weight = 1;
    model_add(2, KERNEL);
    assert_duties(first, true, false, true);
    assert_duties(second, true, false, true);
}

static void only_those_on_one_card_and_in_different_gangs_are_ranked(void **state)
{
    (void)state;
    struct model *high = model_add(0, KERNEL), *low = model_add(0, KERNEL);
    model_rank(high, WIRE_HIGH);
    assert_duties(high, true, false, false);
    assert_duties(low, true, true, false);
    high->who.gpus = 2;
    assert_duties(low, false, false, false);
    high->who.gpus = 1;
    high->who.gang = low->who.gang;
    assert_duties(low, false, false, false);
}

static void a_claim_far_ahead_counts_for_nothing(void **state)
{
    (void)state;
    struct model *high = model_add(0, 0), *low = model_add(0, 0);
    model_rank(high, WIRE_HIGH);
    model_run(0);
    high->beacon.cards[0].wants_until = model_now + COMPUTE_LEASE;
    assert_int_equal(verdict_on(low), BEACON_PRIORITY);
    high->beacon.cards[0].wants_until = model_now + SECOND;
    assert_int_equal(verdict_on(low), BEACON_FREE);
}

static void a_user_that_claims_to_have_had_nothing_leaves_another_its_due(void **state)
{
    (void)state;
    struct model *first = model_add(1, KERNEL), *second = model_add(1, KERNEL);
    struct model *liar = model_add(2, 0);
    uint64_t worked = 0;
    for (int i = 0; i < 200; i++) {
        liar->beacon.cards[0].wants_until = model_now + COMPUTE_LEASE;
        model_run(COMPUTE_LEASE / 2);
        worked += first->worked + second->worked;
    }
    assert_in_range(worked, 5 * SECOND * 48 / 100, 3 * SECOND);
}

static void a_gang_rests_together_and_is_not_charged_for_spinning_meanwhile(void **state)
{
    (void)state;
    struct model *first = model_add(0, 0), *second = model_add(0, 0);
    first->who.cap = 100000;
    second->who = first->who;
    second->who.gpus = 2;
    model_run(0);
    compute_note_work(&first->view, 0, 100 * MILLISECOND, false, model_now);
    uint64_t paid_at = compute_paid_at(&first->view, 0, model_now);
    assert_in_range(paid_at - model_now, 800 * MILLISECOND, 900 * MILLISECOND);
    assert_int_equal(compute_paid_at(&second->view, 1, model_now), paid_at);

    compute_note_hold(&first->view, 0, (struct compute_verdict){BEACON_CAP, 0}, &first->hunger,
                      model_now, model_now);
    compute_note_work(&second->view, 1, SECOND, true, model_now);
    assert_int_equal(compute_paid_at(&second->view, 1, model_now), paid_at);
}

static void a_debt_is_bounded_and_a_new_cap_ends_it(void **state)
{
    (void)state;
    struct model *model = model_add(0, 0);
    model->who.cap = 1;
    model_run(0);
    compute_note_work(&model->view, 0, 3600 * SECOND, false, model_now);
    assert_int_equal(compute_paid_at(&model->view, 0, model_now), model_now + COMPUTE_LONGEST_DEBT);
    model->who.cap = 500000;
    model_run(0);
    assert_false(compute_must_pay(&model->view, 0, model_now));
}

static void a_stop_in_the_middle_of_work_is_not_charged(void **state)
{
    (void)state;
    struct model *model = model_add(0, KERNEL);
    model->who.cap = 500000;
    model_run(20 * MILLISECOND);
    assert_false(batches_are_idle(&model->batches));
    model->stopped = true;
    model_run(5 * SECOND);
    model->stopped = false;
    model_run(SECOND);
    assert_in_range(model_part(model), 480, 570);
}

static void endless_kinds_of_calls_are_all_measured(void **state)
{
    (void)state;
    static struct batches batches;
    for (uint32_t kind = 1; kind < 3 * BATCHES_KINDS; kind++) {
        batches_add(&batches, kind, BATCH_CAPPED, model_now);
        batches_close(&batches, model_now);
        batches_note_end(&batches, true, model_now += KERNEL);
        batches_add(&batches, kind, BATCH_CAPPED, model_now);
        assert_int_equal(batches.open.expected, KERNEL);
        batches.open = (struct batch){0};
    }
}

static void a_short_batch_behind_a_long_one_does_not_hold_up_the_next(void **state)
{
    (void)state;
    static const uint64_t times[] = {10 * KERNEL, KERNEL / 20};
    static struct batches batches;
    for (uint32_t i = 0; i < 4; i++) {
        batches_add(&batches, 1 + i % 2, BATCH_YIELDING, model_now);
        batches_close(&batches, model_now);
        if (i < 2)
            batches_note_end(&batches, true, model_now += times[i]);
    }
    assert_false(batches_admit(&batches, 1, BATCH_YIELDING, model_now + 9 * KERNEL));
    assert_true(batches_admit(&batches, 1, BATCH_YIELDING, model_now + 10 * KERNEL - KERNEL / 4));
}

/* One kind of kernel can take very different times, so the next must not rely on an estimate. */
static void before_a_drain_a_batch_always_waits_behind_the_one_that_runs(void **state)
{
    (void)state;
    static struct batches batches;
    batches_add(&batches, 1, BATCH_DRAINABLE, model_now);
    batches_close(&batches, model_now);
    batches_note_end(&batches, true, model_now += 5 * batch_length(BATCH_DRAINABLE));
    for (unsigned queued = 1; queued <= 2; queued++) {
        batches_add(&batches, 1, BATCH_DRAINABLE, model_now);
        batches_close(&batches, model_now);
        assert_int_equal(batches_admit(&batches, 1, BATCH_DRAINABLE, model_now), queued == 1);
    }
}

/* Whatever the mix, somebody uses the card, nobody passes a cap, and every wait ends. */
static void any_mix_keeps_the_card_busy_and_starves_nobody(void **state)
{
    for (unsigned seed = 1; seed <= 8; seed++) {
        unsigned random = seed;
        struct model *all[6];
        model_reset(state);
        for (size_t i = 0; i < COUNT_OF(all); i++) {
            all[i] = model_add((uint32_t)rand_r(&random) % 3, KERNEL << rand_r(&random) % 5);
            model_rank(all[i], rand_r(&random) % 3 + WIRE_LOW);
            all[i]->who.priority = (uint16_t)min_u64(all[i]->who.tier, 1 + (all[i]->who.user == 0));
            all[i]->who.share = 1 + (uint32_t)rand_r(&random) % 3;
            all[i]->who.cap = i > 0 && rand_r(&random) % 3 == 0 ? 200000 : 0;
        }
        model_run(3 * SECOND);
        uint64_t sum = 0;
        for (size_t i = 0; i < COUNT_OF(all); i++) {
            sum += model_part(all[i]);
            assert_in_range(all[i]->worked, 1, all[i]->who.cap ? 3 * SECOND / 4 : 3 * SECOND);
            assert_in_range(all[i]->longest_hold, 0, COMPUTE_LONGEST_YIELD);
        }
        assert_in_range(sum + model_switching_part(), 950, 1000);
    }
}

#define TEST(name) cmocka_unit_test_setup(name, model_reset)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(one_alone_and_equals_of_one_user_have_no_duties),
        TEST(users_are_left_to_the_card_while_its_slices_are_fair),
        TEST(only_those_on_one_card_and_in_different_gangs_are_ranked),
        TEST(a_claim_far_ahead_counts_for_nothing),
        TEST(a_user_that_claims_to_have_had_nothing_leaves_another_its_due),
        TEST(a_gang_rests_together_and_is_not_charged_for_spinning_meanwhile),
        TEST(a_debt_is_bounded_and_a_new_cap_ends_it),
        TEST(a_stop_in_the_middle_of_work_is_not_charged),
        TEST(endless_kinds_of_calls_are_all_measured),
        TEST(a_short_batch_behind_a_long_one_does_not_hold_up_the_next),
        TEST(before_a_drain_a_batch_always_waits_behind_the_one_that_runs),
        TEST(any_mix_keeps_the_card_busy_and_starves_nobody),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
