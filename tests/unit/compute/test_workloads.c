#include "model.h"

#define SHORT_KERNEL (20 * MICROSECOND)
#define PRODUCT (400 * MICROSECOND)
#define ANSWER (10 * MILLISECOND)

static struct model *add_server(void)
{
    struct model *server = model_add(0, ANSWER / 50);
    server->burst = 50;
    server->pause = 55 * MILLISECOND;
    return server;
}

static void as_equals_a_server_takes_twice_as_long(void **state)
{
    (void)state;
    struct model *server = add_server();
    model_add(0, PRODUCT);
    model_run(SECOND);
    assert_true(server->slowest_burst > 2 * ANSWER * 9 / 10);
}

/* Counting calls would let 32 long kernels in after a run of short ones. */
static void a_high_server_answers_as_if_alone_whatever_the_kernels_of_the_training(void **state)
{
    (void)state;
    struct model *server = add_server(), *training = model_add(0, PRODUCT);
    model_rank(server, WIRE_HIGH);
    for (unsigned mixed = 0; mixed < 2; mixed++) {
        training->kernels[1] = mixed ? SHORT_KERNEL : 0;
        training->run = 100;
        model_run(SECOND / 2);
        model_run(3 * SECOND);
        assert_in_range(server->slowest_burst, ANSWER, ANSWER * 110 / 100);
        assert_in_range(training->most_queued, PRODUCT, MILLISECOND);
        assert_in_range(model_part(training), (1000 - model_part(server)) * 95 / 100, 1000);
    }
}

static void a_long_graph_costs_a_server_no_more_than_its_length(void **state)
{
    (void)state;
    struct model *server = add_server(), *training = model_add(0, 3 * MILLISECOND);
    model_rank(training, WIRE_LOW);
    model_run(SECOND / 2);
    model_run(3 * SECOND);
    assert_in_range(server->slowest_burst, ANSWER,
                    ANSWER + 3 * MILLISECOND + batch_length(BATCH_YIELDING));
    assert_in_range(model_part(training), (1000 - model_part(server)) * 95 / 100, 1000);
}

static void an_idle_server_costs_a_training_next_to_nothing(void **state)
{
    static const uint64_t kernels[] = {SHORT_KERNEL, PRODUCT, 30 * MILLISECOND};
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        model_reset(state);
        model_rank(model_add(0, 0), WIRE_HIGH);
        struct model *training = model_add(0, kernels[i]);
        model_run(SECOND);
        assert_in_range(model_part(training), 990, 1000);
    }
}

static void a_low_tenant_is_slowed_but_never_starved(void **state)
{
    (void)state;
    struct model *high = model_add(0, PRODUCT), *low = model_add(0, PRODUCT);
    model_rank(high, WIRE_HIGH);
    model_run(2 * SECOND);
    model_run(5 * SECOND);
    assert_in_range(model_part(low), 5, 50);
    assert_in_range(low->longest_hold, SECOND / 2, SECOND);
    assert_int_equal(low->beacon.held_why, BEACON_PRIORITY);
    assert_int_equal(low->beacon.held_for, high->who.tenant);
    assert_int_equal(high->beacon.held_total, 0);
}

static void one_that_stops_with_its_signal_raised_holds_nobody_up(void **state)
{
    (void)state;
    struct model *high = model_add(0, SHORT_KERNEL), *low = model_add(0, PRODUCT);
    model_rank(high, WIRE_HIGH);
    model_run(100 * MILLISECOND);
    assert_int_equal(low->worked, 0);
    high->stopped = true;
    model_run(SECOND);
    assert_in_range(low->worked, SECOND - COMPUTE_LEASE - MILLISECOND, SECOND);
}

static void caps_hold_within_two_points_with_short_kernels_and_long_ones(void **state)
{
    static const uint64_t kernels[] = {SHORT_KERNEL, 3 * MILLISECOND, 50 * MILLISECOND};
    static const uint32_t caps[] = {100, 300, 700};
    for (size_t i = 0; i < COUNT_OF(kernels) * COUNT_OF(caps); i++) {
        model_reset(state);
        struct model *model = model_add(0, kernels[i / COUNT_OF(caps)]);
        uint32_t cap = caps[i % COUNT_OF(caps)];
        model->who.cap = cap * 1000;
        model_run(10 * SECOND);
        assert_in_range(model_part(model), cap - 20, cap + 20);
    }
}

static void a_cap_counts_its_own_time_and_not_a_neighbours(void **state)
{
    static const uint64_t kernels[] = {SHORT_KERNEL, PRODUCT};
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        model_reset(state);
        struct model *capped = model_add(0, kernels[i]), *other = model_add(0, PRODUCT);
        capped->who.cap = 300000;
        model_run(10 * SECOND);
        assert_in_range(model_part(capped), 280, 320);
        assert_in_range(model_part(other) + model_switching_part(), 680, 720);
    }
}

static void the_processes_of_a_job_share_its_cap(void **state)
{
    (void)state;
    struct model *members[3];
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        members[i] = model_add(0, PRODUCT);
        members[i]->who.job = 1;
        members[i]->who.cap = 300000;
    }
    model_run(10 * SECOND);
    uint64_t sum = 0;
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        sum += model_part(members[i]);
        assert_in_range(model_part(members[i]), 50, 150);
    }
    assert_in_range(sum, 280, 320);
}

static void a_pause_saves_up_little(void **state)
{
    (void)state;
    struct model *model = model_add(0, 0);
    model->who.cap = 100000;
    model_now += 3600 * SECOND;
    model->kernels[0] = PRODUCT;
    model_run(SECOND);
    assert_in_range(model_part(model), 100, 120);
}

static void more_processes_gain_a_user_nothing(void **state)
{
    static const uint64_t kernels[] = {SHORT_KERNEL, PRODUCT, 5 * MILLISECOND};
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        model_reset(state);
        struct model *one = model_add(1, kernels[i]), *many[4];
        for (size_t j = 0; j < COUNT_OF(many); j++)
            many[j] = model_add(2, kernels[i]);
        model_run(SECOND);
        model_run(3 * SECOND);
        uint64_t sum = 0;
        for (size_t j = 0; j < COUNT_OF(many); j++) {
            sum += many[j]->worked;
            assert_in_range(model_part(many[j]), 60, 190);
        }
        assert_in_range(sum * 100 / one->worked, 95, 104);
        assert_in_range((sum + one->worked) * 1000 / (3 * SECOND) + model_switching_part(), 980,
                        1000);
    }
}

static void shares_divide_between_users_first_and_then_between_jobs(void **state)
{
    (void)state;
    struct model *heavy = model_add(1, PRODUCT), *small = model_add(2, PRODUCT),
                 *large = model_add(2, PRODUCT);
    heavy->who.weight = heavy->who.share = 3;
    large->who.share = 4; /* which it has not been granted against other users */
    model_run(2 * SECOND);
    model_run(4 * SECOND);
    uint64_t thousandth = (heavy->worked + large->worked + small->worked) / 1000;
    assert_in_range(heavy->worked / thousandth, 735, 765);
    assert_in_range(large->worked / thousandth, 185, 215);
    assert_in_range(small->worked / thousandth, 40, 60);
}

static void a_light_user_is_never_held_and_leaves_the_rest_to_the_others(void **state)
{
    (void)state;
    struct model *light = add_server(), *first = model_add(1, PRODUCT),
                 *second = model_add(1, PRODUCT);
    model_run(3 * SECOND);
    assert_in_range(light->beacon.held_total, 0, MILLISECOND);
    assert_in_range(model_part(light) + model_part(first) + model_part(second) +
                        model_switching_part(),
                    970, 1000);
}

/* It always has another kernel coming, and yet needs only a tenth of the card. */
static struct model *add_slow_host(uint32_t user)
{
    struct model *model = model_add(user, SHORT_KERNEL);
    model->launch_time = 10 * SHORT_KERNEL;
    return model;
}

static void an_idle_process_slows_neither_of_two_users(void **state)
{
    for (uint32_t owner = 1; owner <= 2; owner++) {
        model_reset(state);
        struct model *heavy = model_add(1, PRODUCT), *light = add_slow_host(2);
        model_add(owner, 0);
        model_run(3 * SECOND);
        assert_in_range(model_part(light), 99, 100);
        assert_in_range(model_part(heavy) + model_switching_part(), 895, 900);
        assert_int_equal(heavy->beacon.held_total + light->beacon.held_total, 0);
    }
}

static void one_that_needs_little_takes_nothing_from_the_due_of_another(void **state)
{
    for (uint32_t user = 1; user <= 2; user++) {
        model_reset(state);
        struct model *first = model_add(1, PRODUCT), *second = model_add(1, PRODUCT),
                     *light = add_slow_host(user);
        second->who.job = first->who.job;
        light->who.share = user == 1 ? 3 : 1;
        model_run(SECOND);
        model_run(3 * SECOND);
        assert_in_range(model_part(light), 99, 100);
        assert_in_range(model_part(first) + model_part(second), user == 1 ? 235 : 480, 900);
    }
}

static void a_user_with_two_processes_of_tiny_kernels_gets_its_due(void **state)
{
    (void)state;
    struct model *one = model_add(1, PRODUCT), *first = model_add(2, SHORT_KERNEL / 4),
                 *second = model_add(2, SHORT_KERNEL / 4);
    model_run(SECOND);
    model_run(3 * SECOND);
    uint64_t both = first->worked + second->worked;
    assert_in_range(both * 1000 / (both + one->worked), 480, 520);
    assert_in_range(model_part(one), 450, 520);
}

#define TEST(name) cmocka_unit_test_setup(name, model_reset)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(as_equals_a_server_takes_twice_as_long),
        TEST(a_high_server_answers_as_if_alone_whatever_the_kernels_of_the_training),
        TEST(a_long_graph_costs_a_server_no_more_than_its_length),
        TEST(an_idle_server_costs_a_training_next_to_nothing),
        TEST(a_low_tenant_is_slowed_but_never_starved),
        TEST(one_that_stops_with_its_signal_raised_holds_nobody_up),
        TEST(caps_hold_within_two_points_with_short_kernels_and_long_ones),
        TEST(a_cap_counts_its_own_time_and_not_a_neighbours),
        TEST(the_processes_of_a_job_share_its_cap),
        TEST(a_pause_saves_up_little),
        TEST(more_processes_gain_a_user_nothing),
        TEST(shares_divide_between_users_first_and_then_between_jobs),
        TEST(a_light_user_is_never_held_and_leaves_the_rest_to_the_others),
        TEST(an_idle_process_slows_neither_of_two_users),
        TEST(one_that_needs_little_takes_nothing_from_the_due_of_another),
        TEST(a_user_with_two_processes_of_tiny_kernels_gets_its_due),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
