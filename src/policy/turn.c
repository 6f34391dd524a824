#include "policy/turn.h"

#include "policy/census.h"

static uint64_t handover_cost(const struct gang *gang, uint64_t bytes)
{
    return gang->cost ? gang->cost : bytes / ASSUMED_BYTES_PER_NANOSECOND;
}

uint64_t turn_end(const struct policy *policy, const struct gang *gang, uint64_t bytes)
{
    if (policy->settings.turn != POLICY_AUTOMATIC_TURN)
        return gang->turn_start + policy->settings.turn;
    uint64_t length = TURN_PER_HANDOVER * min_u64(handover_cost(gang, bytes), LONGEST_TURN);
    return gang->turn_start + min_u64(max_u64(length, SHORTEST_TURN), LONGEST_TURN);
}

bool turn_is_running(const struct policy *policy, const struct gang *gang, uint64_t bytes)
{
    return gang->turn_ticket &&
           (gang->census.opening || policy->now < turn_end(policy, gang, bytes));
}

bool turn_is_idle(const struct gang *gang, uint64_t bytes)
{
    uint64_t patience = max_u64(gang->patience, handover_cost(gang, bytes));
    return gang->census.idle >= min_u64(patience, LONGEST_PATIENCE);
}

void turn_begin_wait(struct policy *policy, struct gang *gang)
{
    gang->wait = (struct wait){.ticket = ++policy->last_ticket};
    if (!gang->pause_began)
        return;
    /* Only now is it known how long the pause was for which it lost its memory. */
    uint64_t pause = policy->now - gang->pause_began;
    gang->patience = pause < LONGEST_PATIENCE ? min_u64(2 * pause, LONGEST_PATIENCE)
                                              : max_u64(gang->patience / 2, SHORTEST_PATIENCE);
    gang->pause_began = 0;
}

void turn_end_flow(const struct policy *policy, struct gang *gang)
{
    if (gang->wait.flowing_since)
        gang->wait.cost += policy->now - gang->wait.flowing_since;
    gang->wait.flowing_since = 0;
}

void turn_serve(struct policy *policy, struct gang *gang)
{
    turn_end_flow(policy, gang);
    bool running = turn_is_running(policy, gang, gang->census.total_need);
    bool opens = !running && (gang->wait.contested || !gang->turn_ticket);
    if (opens) {
        gang->turn_ticket = gang->wait.ticket;
        gang->turn_start = policy->now;
        gang->cost = 0;
    }
    gang->cost += gang->wait.cost;

    struct policy_tenant *member;
    TAILQ_FOREACH (member, &gang->members, in_gang) {
        bool recalling = census_carries_out(member, WIRE_RECALL);
        if (!recalling && (!(member->flags & WIRE_WAITING) || member->denied))
            continue;
        member->landing = true;
        member->opens_turn |= opens;
        if (!census_silent(policy, member))
            member->progress_at = policy->now;
        if (!gang->landing_since && (recalling || CENSUS_SUM(member, swapped)))
            gang->landing_since = policy->now;
    }
    gang->wait = (struct wait){0};
    census_take(policy, gang);
}

void turn_land(const struct policy *policy, struct policy_tenant *tenant)
{
    struct gang *gang = tenant->gang;
    if (tenant->opens_turn)
        gang->turn_start = policy->now;
    tenant->landing = tenant->opens_turn = false;
    if (!gang->landing_since)
        return;

    gang->cost += policy->now - gang->landing_since;
    gang->landing_since = 0;
    const struct policy_tenant *member;
    TAILQ_FOREACH (member, &gang->members, in_gang)
        if (member->landing)
            gang->landing_since = policy->now;
}

void turn_forfeit(const struct policy *policy, struct gang *gang, uint64_t bytes)
{
    if (!gang->pause_began && turn_is_idle(gang, bytes))
        gang->pause_began = less_u64(policy->now, gang->census.idle);
    gang->turn_ticket = 0;
}
