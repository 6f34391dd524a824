#include "cli/top/roster.h"

#include "cli/cli.h"
#include "cli/field.h"

#include <stdlib.h>
#include <string.h>

const char *roster_state_name(enum state state)
{
    static const char *const names[] = {
        [STATE_RUNNING] = "running", [STATE_STUCK] = "stuck",     [STATE_WAITING] = "waiting",
        [STATE_IDLE] = "idle",       [STATE_EVICTED] = "evicted", [STATE_PAUSED] = "paused",
        [STATE_PARKED] = "parked",   [STATE_OTHER] = "other",
    };
    return names[state];
}

static enum state state_of(const json_t *tenant)
{
    enum state state = 0;
    while (state < STATE_OTHER &&
           strcmp(field_text(tenant, "state"), roster_state_name(state)) != 0)
        state++;
    return state;
}

uint64_t roster_figure(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    bool known = json_is_integer(value) && json_integer_value(value) >= 0;
    return known ? (uint64_t)json_integer_value(value) : ROSTER_UNKNOWN;
}

const json_t *roster_holding(const struct member *member, const json_t *gpu)
{
    return field_find(json_object_get(member->tenant, "gpus"), "uuid",
                      json_object_get(gpu, "uuid"));
}

/* Tenants that have no pid here are told apart by their order within the job. To be freed. */
static char *identify(const json_t *tenant, const json_t *taken)
{
    for (unsigned twin = 0;; twin++) {
        char *identity = cli_format("%u %s %s", twin, field_count(tenant, "pid").text,
                                    field_text(tenant, "job_id"));
        if (!json_object_get(taken, identity))
            return identity;
        free(identity);
    }
}

static struct moves moves_of(const json_t *tenant)
{
    return (struct moves){
        .evictions = roster_figure(tenant, "evictions"),
        .copied_out = roster_figure(tenant, "copied_out_bytes"),
        .copied_in = roster_figure(tenant, "copied_in_bytes"),
        .duration = field_nanoseconds(tenant, "handover_seconds"),
    };
}

/* Bytes are counted while a move goes on, but its time only at its end. */
static void follow(struct member *member, const struct member *before)
{
    member->serial = before->serial;
    member->colour = before->colour;
    if (member->total.duration == before->total.duration) {
        member->total = before->total;
        return;
    }
    member->moved = (struct moves){
        .evictions = less_u64(member->total.evictions, before->total.evictions),
        .copied_out = less_u64(member->total.copied_out, before->total.copied_out),
        .copied_in = less_u64(member->total.copied_in, before->total.copied_in),
        .duration = less_u64(member->total.duration, before->total.duration),
    };
}

/* Each gets the colour that the fewest have. */
static void welcome_newcomers(struct roster *roster)
{
    size_t uses[ROSTER_COLOURS] = {0};
    for (size_t i = 0; i < roster->count; i++)
        uses[roster->members[i].colour] += roster->members[i].serial != 0;
    for (size_t i = 0; i < roster->count; i++) {
        struct member *member = &roster->members[i];
        if (member->serial)
            continue;
        member->serial = ++roster->serials;
        for (int colour = 0; colour < ROSTER_COLOURS; colour++)
            if (uses[colour] < uses[member->colour])
                member->colour = colour;
        uses[member->colour]++;
    }
}

void roster_update(struct roster *roster, const json_t *snapshot)
{
    const json_t *tenants = json_object_get(snapshot, "tenants");
    struct roster next = {
        .members = cli_allocated(calloc(json_array_size(tenants) + 1, sizeof(struct member))),
        .places = cli_allocated(json_object()),
        .serials = roster->serials,
    };
    json_t *tenant;
    json_array_foreach (tenants, next.count, tenant) {
        struct member *member = &next.members[next.count];
        *member = (struct member){
            .tenant = json_incref(tenant), .state = state_of(tenant), .total = moves_of(tenant)};
        char *identity = identify(tenant, next.places);
        json_object_set_new(next.places, identity, json_integer((json_int_t)next.count));
        const json_t *place = json_object_get(roster->places, identity);
        if (place)
            follow(member, &roster->members[json_integer_value(place)]);
        free(identity);
    }
    welcome_newcomers(&next);
    roster_close(roster);
    *roster = next;
}

const struct member *roster_find(const struct roster *roster, uint64_t serial)
{
    for (size_t i = 0; i < roster->count; i++)
        if (roster->members[i].serial == serial)
            return &roster->members[i];
    return NULL;
}

void roster_close(struct roster *roster)
{
    for (size_t i = 0; i < roster->count; i++)
        json_decref(roster->members[i].tenant);
    free(roster->members);
    json_decref(roster->places);
}
