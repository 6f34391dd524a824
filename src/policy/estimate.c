#include "policy/estimate.h"

#include "policy/ledger.h"

uint64_t estimate_most(const struct ledger *ledger, const struct holding *holding)
{
    uint64_t most = estimate_open_count(holding) * ledger_context_bound(ledger);
    return holding->overhead + less_u64(most, holding->open_bytes);
}

void estimate_set(struct holding *holding, uint64_t overhead, uint64_t counted)
{
    holding->overhead = overhead;
    holding->counted_contexts = counted;
    holding->open_bytes = holding->open_until = 0;
}

void estimate_note_contexts(struct holding *holding, uint64_t contexts)
{
    holding->open_until = 0;
    if (holding->measured || contexts >= holding->contexts || contexts > holding->counted_contexts)
        return;
    uint64_t closed = holding->overhead - holding->open_bytes;
    estimate_set(holding, contexts ? closed / holding->counted_contexts * contexts : 0, contexts);
}

/* Most of it passed for foreign memory, or took the place of some, or was hidden by a neighbour. */
static bool is_too_small(const struct ledger *ledger, uint64_t context)
{
    return context < ledger->context / 2;
}

static void close_one(struct ledger *ledger, struct holding *holding)
{
    uint64_t count = estimate_open_count(holding), unseen = 0;
    if (is_too_small(ledger, holding->open_bytes / count))
        unseen = count * ledger->context - holding->open_bytes;
    ledger->foreign = less_u64(ledger->foreign, unseen);
    estimate_set(holding, holding->overhead + unseen, holding->contexts);
}

void estimate_close_old(struct policy *policy, unsigned gpu)
{
    struct ledger *ledger = &policy->ledgers[gpu];
    struct policy_tenant *tenant;
    TAILQ_FOREACH (tenant, &policy->tenants, in_policy) {
        struct holding *holding = &tenant->gpus[gpu];
        if (!estimate_open_count(holding))
            continue;
        if (!holding->open_until)
            holding->open_until = policy->now + CONTEXT_TIME;
        if (policy->now >= holding->open_until && (holding->open_bytes || ledger->context))
            close_one(ledger, holding);
    }
}

/* Beside contexts in the making, a clean sample still shows the most that one can be. */
static uint64_t size_of_one(struct ledger *ledger, uint64_t even_share, bool certain)
{
    uint64_t bytes = min_u64(even_share, ledger_context_bound(ledger));
    if (!certain && ledger->context)
        bytes = min_u64(bytes, ledger->context);
    if (ledger->clean && !ledger->lingering && !is_too_small(ledger, bytes))
        ledger->context = bytes;
    return bytes;
}

uint64_t estimate_share(struct policy *policy, unsigned gpu, uint64_t rise, bool alone)
{
    struct ledger *ledger = &policy->ledgers[gpu];
    uint64_t count = 0;
    struct policy_tenant *tenant;
    TAILQ_FOREACH (tenant, &policy->tenants, in_policy) {
        const struct holding *holding = &tenant->gpus[gpu];
        count += estimate_open_count(holding);
        rise += estimate_open_count(holding) ? holding->open_bytes : 0;
    }
    if (!count)
        return rise;

    bool certain = alone && ledger->clean && !ledger->lingering;
    uint64_t each = size_of_one(ledger, rise / count, certain);
    TAILQ_FOREACH (tenant, &policy->tenants, in_policy) {
        struct holding *holding = &tenant->gpus[gpu];
        if (!estimate_open_count(holding))
            continue;
        holding->overhead -= holding->open_bytes;
        holding->open_bytes = each * estimate_open_count(holding);
        holding->overhead += holding->open_bytes;
        if (certain)
            close_one(ledger, holding);
    }
    return rise - each * count;
}

static bool can_lower(const struct policy_tenant *tenant, unsigned gpu)
{
    return !tenant->gpus[gpu].measured && !tenant->gpus[gpu].provisional && !tenant->disturbed;
}

/* Only from those above the new mean: one that is left with nothing would never be parked. */
void estimate_lower(struct policy *policy, unsigned gpu, uint64_t fall)
{
    uint64_t bytes = 0, contexts = 0;
    struct policy_tenant *tenant;
    TAILQ_FOREACH (tenant, &policy->tenants, in_policy)
        if (can_lower(tenant, gpu)) {
            bytes += tenant->gpus[gpu].overhead;
            contexts += tenant->gpus[gpu].contexts;
        }
    uint64_t mean = contexts ? less_u64(bytes, fall) / contexts : 0;
    TAILQ_FOREACH (tenant, &policy->tenants, in_policy) {
        struct holding *holding = &tenant->gpus[gpu];
        uint64_t excess = less_u64(holding->overhead, holding->contexts * mean);
        uint64_t part = can_lower(tenant, gpu) ? min_u64(fall, excess) : 0;
        holding->overhead -= part;
        holding->open_bytes = less_u64(holding->open_bytes, part);
        fall -= part;
    }
}
