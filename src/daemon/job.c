#include "daemon/job.h"

#include "common/terms.h"
#include "daemon/daemon.h"
#include "daemon/wishes.h"

#include <string.h>

static void tell_policy(const struct tenant *tenant)
{
    policy_set_terms(daemon_policy, tenant->books, tenant->client->peer.uid, tenant->job_number,
                     &tenant->terms, clock_now());
}

/* A hello may hold anything. */
static struct wire_terms bounded(struct wire_terms terms)
{
    if (terms.priority != WIRE_NORMAL_BY_CHOICE)
        terms.priority = (terms.priority > WIRE_NORMAL) - (terms.priority < WIRE_NORMAL);
    terms.share = (uint32_t)min_u64(terms.share, TERMS_LARGEST_SHARE);
    terms.paused = (uint32_t)min_u64(terms.paused, JOB_PAUSED_WHOLE);
    terms.memory.bytes = min_u64(terms.memory.bytes, TERMS_LARGEST_MEMORY);
    return terms;
}

/* Those of the highest revision; paused as a whole if any tenant of that revision says so. */
static struct wire_terms latest_terms(const struct tenant *member)
{
    const struct tenant *latest = member, *other;
    TAILQ_FOREACH (other, &tenants, link)
        if (other->job_number == member->job_number &&
            (other->terms.revision > latest->terms.revision ||
             (other->terms.revision == latest->terms.revision &&
              other->terms.paused == JOB_PAUSED_WHOLE)))
            latest = other;
    return wishes_of(latest);
}

static void catch_up(struct tenant *tenant, struct wire_terms latest)
{
    if (latest.paused != JOB_PAUSED_WHOLE)
        latest.paused =
            tenant->terms.paused == JOB_PAUSED_ALONE ? JOB_PAUSED_ALONE : JOB_NOT_PAUSED;
    wishes_set(tenant, latest);
    wishes_answer(tenant, true);
}

static uint64_t number_job(const struct tenant *tenant)
{
    static uint64_t jobs;
    const struct tenant *other;
    TAILQ_FOREACH (other, &tenants, link)
        if (other != tenant && tenant_same_job(tenant, other))
            return other->job_number;
    return ++jobs;
}

static struct memory {
    uint64_t identity;
    char job_id[WIRE_NAME_SIZE];
    struct wire_terms terms;
} memories[256];
static size_t memory_count;

static struct memory *find_memory(uint64_t identity, const char *job_id)
{
    for (size_t i = 0; i < min_u64(memory_count, COUNT_OF(memories)); i++)
        if (memories[i].identity == identity && strcmp(memories[i].job_id, job_id) == 0)
            return &memories[i];
    return NULL;
}

const struct wire_terms *job_remembered(uint64_t identity, const char *job_id)
{
    const struct memory *memory = find_memory(identity, job_id);
    return memory ? &memory->terms : NULL;
}

void job_note_departure(const struct tenant *tenant)
{
    struct wire_terms wishes = wishes_of(tenant);
    if (!wishes.revision || !tenant->has_own_job_id)
        return;
    uint64_t identity = peer_identity(&tenant->client->peer);
    struct memory *memory = find_memory(identity, tenant->job_id);
    memory = memory ? memory : &memories[memory_count++ % COUNT_OF(memories)];
    *memory = (struct memory){.identity = identity, .terms = wishes};
    memcpy(memory->job_id, tenant->job_id, WIRE_NAME_SIZE);
    /* A job with no tenant could not be resumed. */
    memory->terms.paused = JOB_NOT_PAUSED;
}

void job_admit(struct tenant *tenant, const struct wire_terms *own)
{
    tenant->job_number = number_job(tenant);
    wishes_set(tenant, bounded(*own));
    struct wire_terms latest = latest_terms(tenant);
    const struct wire_terms *earlier =
        job_remembered(peer_identity(&tenant->client->peer), tenant->job_id);
    if (earlier && earlier->revision > latest.revision)
        latest = *earlier;
    struct tenant *member;
    TAILQ_FOREACH (member, &tenants, link) {
        if (member->job_number != tenant->job_number)
            continue;
        if (member->terms.revision < latest.revision)
            catch_up(member, latest);
        else if (member == tenant)
            wishes_answer(member, false);
        else
            continue;
        tell_policy(member);
        /* It may have run, or been half out, while no daemon knew of the pause. */
        if (member->terms.paused)
            policy_evict(member->books, clock_now());
    }
}

void job_publish(const struct tenant *member)
{
    uint32_t revision = (uint32_t)min_u64(member->terms.revision + UINT64_C(1), UINT32_MAX);
    struct tenant *tenant;
    TAILQ_FOREACH (tenant, &tenants, link) {
        if (tenant->job_number != member->job_number)
            continue;
        tenant->terms.revision = revision;
        wishes_answer(tenant, true);
        tell_policy(tenant);
    }
}

void job_apply_rules(void)
{
    struct tenant *tenant;
    TAILQ_FOREACH (tenant, &tenants, link) {
        wishes_set(tenant, wishes_of(tenant));
        wishes_answer(tenant, false);
        tell_policy(tenant);
    }
}
