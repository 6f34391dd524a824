/* Whose the memory is: with pids that match the driver's, and again with pids that do not. */
#include "world.h"

#define LARGE (300 * MIB)
#define FOREIGN (50 * MIB)

static int open_unlisted(void **state)
{
    world_open(state);
    world.unlisted = true;
    return 0;
}

#define BOTH_WAYS(test)                                             \
    WORLD_TEST(test),                                               \
    {                                                               \
#test " (unlisted)", test, open_unlisted, world_close, NULL \
    }

static void overhead_is_told_from_foreign_memory(void **state)
{
    (void)state;
    world.foreign[0] = FOREIGN;
    struct model *a = world_start(100 * MIB);
    bool known;
    assert_int_equal(policy_overhead(a->tenant, 0, &known), CONTEXT);
    assert_int_equal(known, !world.unlisted);
    assert_int_equal(policy_limit(world.policy, 0), CARD - DRIVER_RESERVE - FOREIGN);
    for (uint64_t foreign = 0; foreign < LARGE; foreign += FOREIGN) {
        world.foreign[0] = foreign;
        world_run(10 * TICK);
        world_sample();
        assert_int_equal(policy_foreign(world.policy, 0), foreign);
    }
}

static void hand_overs_move_nobodys_limit(void **state)
{
    (void)state;
    world.foreign[0] = FOREIGN;
    world.most_delay = 3 * TICK;
    struct model *a = world_start(LARGE), *b = world_start(LARGE);
    for (int tick = 0; tick < 4000; tick++) {
        bool known;
        world_run(TICK);
        world_sample();
        assert_int_equal(policy_foreign(world.policy, 0), FOREIGN);
        assert_int_equal(policy_overhead(a->tenant, 0, &known), CONTEXT);
    }
    assert_true(b->books.evictions > 0);
}

static void a_dead_tenants_memory_is_neither_free_nor_foreign(void **state)
{
    (void)state;
    world.linger_time = 3 * SECOND;
    struct model *a = world_start(LARGE), *b = world_add(1, "");
    world_kill(a);
    model_grow(b, 0, 480 * MIB);
    world_run(2 * SECOND);
    assert_int_equal(policy_foreign(world.policy, 0), 0);
    assert_in_range(world_await(b), SECOND, SECOND + 20 * MILLISECOND);
    assert_int_equal(b->denials + b->shorts + b->refusals, 0);
}

static void a_program_that_takes_a_dead_tenants_place_is_foreign(void **state)
{
    (void)state;
    world.linger_time = 100 * MILLISECOND;
    world_kill(world_start(LARGE));
    world_run(SECOND);
    assert_true(world.wake == NEVER);
    world.foreign[0] = FOREIGN;
    world_sample();
    assert_int_equal(policy_foreign(world.policy, 0), FOREIGN);
}

static void a_context_is_not_foreign_before_its_report(void **state)
{
    (void)state;
    struct model *a = world_add(1, "");
    world_kill(a);
    world_run(SECOND);
    world_connect(a);
    a->alive = true;
    world_sample();
    assert_int_equal(policy_foreign(world.policy, 0), 0);
}

static void foreign_memory_that_comes_after_a_grant_is_made_up_for(void **state)
{
    (void)state;
    world.restless = true;
    struct model *a = world_start(LARGE), *b = world_add(1, "");
    a->busy = false;
    model_grow(b, 0, 150 * MIB);
    while (!b->granted[0])
        world_run(TICK);
    world.foreign[0] = 2 * FOREIGN;
    world_await(b);
    assert_true(b->refusals == 1 && b->books.gpus[0].resident == 150 * MIB);
    assert_int_equal(a->books.evictions, 1);
}

static void a_new_daemon_waits_a_second_for_its_tenants(void **state)
{
    (void)state;
    struct model *a = world_start(LARGE), *b = world_add(1, "");
    world_restart(true);
    world_connect(b);
    model_grow(b, 0, LARGE);
    world_run(900 * MILLISECOND);
    assert_int_equal(policy_foreign(world.policy, 0), 0);
    world_connect(a);
    world_await(b);
    assert_int_equal(b->denials + b->shorts + b->refusals, 0);
    assert_int_equal(a->books.evictions, 1);
}

/* `late` is in a drain or an eviction, and so cannot reconnect. */
static void check_that_it_waits_for(struct model *late, struct model *waiter)
{
    world_run(20 * SECOND);
    assert_true(model_waits(waiter));
    world_connect(late);
    world_await(waiter);
    assert_int_equal(waiter->denials + waiter->shorts + waiter->refusals, 0);
}

static void a_late_tenant_causes_no_denial(void **state)
{
    (void)state;
    struct model *late = world_start(LARGE), *b = world_add(1, "");
    world_restart(true);
    world_connect(b);
    model_grow(b, 0, LARGE);
    check_that_it_waits_for(late, b);
}

static void a_late_tenant_causes_no_denial_of_a_guess(void **state)
{
    (void)state;
    struct model *late = world_start(LARGE), *b = world_add(1, "");
    world_restart(true);
    world_connect(b);
    model_guess(b, 0, LARGE);
    check_that_it_waits_for(late, b);
}

static void a_late_tenant_causes_no_spill(void **state)
{
    (void)state;
    struct model *b = world_start(LARGE), *late = world_start(LARGE);
    world_restart(true);
    world_connect(b);
    check_that_it_waits_for(late, b);
}

static void a_late_tenant_fails_no_call_of_a_parked_one(void **state)
{
    (void)state;
    struct model *b = world_add_parkable(1, "");
    world_park(b);
    world_run(SECOND);
    struct model *late = world_start(CARD - DRIVER_RESERVE - CONTEXT);
    world_restart(true);
    world_connect(b);
    b->busy = true;
    check_that_it_waits_for(late, b);
}

static void waiting_for_a_late_tenant_holds_nobody_up(void **state)
{
    (void)state;
    struct model *b = world_start(LARGE);
    world_evict(b);
    b->busy = false;
    world_run(SECOND);
    world_start(LARGE);
    struct model *holder = world_start(150 * MIB), *other = world_add(1, "");
    world_restart(true);
    world_connect(b);
    world_connect(holder);
    world_connect(other);
    b->busy = true;
    world_run(2 * SECOND);
    assert_true(world_grow(other, 0, 150 * MIB) < 2 * SECOND);
    assert_true(model_waits(b));
    assert_int_equal(other->denials + other->shorts, 0);
}

static void what_nobody_claims_after_a_restart_is_foreign(void **state)
{
    (void)state;
    world.foreign[0] = LARGE;
    world_restart(true);
    struct model *a = world_add(1, "");
    world_run(1100 * MILLISECOND);
    assert_true(policy_foreign(world.policy, 0) >= LARGE - 2 * CONTEXT);
    assert_true(world_grow(a, 0, CARD) < 10 * TICK);
    assert_in_range(world_grow(a, 0, LARGE), 28 * SECOND, 30 * SECOND);
    assert_int_equal(a->denials, 2);
}

static void reports_that_cannot_be_true_are_refused(void **state)
{
    (void)state;
    struct model *a = world_start(100 * MIB);
    struct wire_report report;
    uint64_t *fields[] = {&report.gpus[0].granted,  &report.gpus[0].room,
                          &report.gpus[0].resident, &report.gpus[0].swapped,
                          &report.gpus[0].spilled,  &report.gpus[0].contexts,
                          &report.host_bytes,       &report.disk_bytes};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        report = a->books;
        *fields[i] = UINT64_MAX - MIB;
        assert_false(policy_report(world.policy, a->tenant, &report, world.now));
    }
    assert_true(policy_report(world.policy, a->tenant, &a->books, world.now));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BOTH_WAYS(overhead_is_told_from_foreign_memory),
        BOTH_WAYS(hand_overs_move_nobodys_limit),
        BOTH_WAYS(a_dead_tenants_memory_is_neither_free_nor_foreign),
        BOTH_WAYS(a_program_that_takes_a_dead_tenants_place_is_foreign),
        BOTH_WAYS(a_context_is_not_foreign_before_its_report),
        BOTH_WAYS(foreign_memory_that_comes_after_a_grant_is_made_up_for),
        BOTH_WAYS(a_new_daemon_waits_a_second_for_its_tenants),
        BOTH_WAYS(a_late_tenant_causes_no_denial),
        BOTH_WAYS(a_late_tenant_causes_no_denial_of_a_guess),
        BOTH_WAYS(a_late_tenant_causes_no_spill),
        BOTH_WAYS(a_late_tenant_fails_no_call_of_a_parked_one),
        BOTH_WAYS(waiting_for_a_late_tenant_holds_nobody_up),
        BOTH_WAYS(what_nobody_claims_after_a_restart_is_foreign),
        WORLD_TEST(reports_that_cannot_be_true_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
