#include "policy/estimate.h"

#include "policy/ledger.h"

void estimate_set(struct holding *holding, uint64_t overhead, uint64_t counted)
{
    holding->overhead = overhead;
    holding->counted_contexts = counted;
    holding->open_bytes = holding->open_until = 0;
}

/* If no rise was seen, the context passed for foreign memory, or took the place of some. */
static void close_one(struct ledger *ledger, struct holding *holding)
{
    uint64_t count = holding->contexts - holding->counted_contexts, unseen = 0;
    if (holding->open_bytes)
        ledger->last_context = holding->open_bytes / count;
    else
        unseen = min_u64(count * ledger->last_context, ledger->foreign);
    ledger->foreign -= unseen;
    estimate_set(holding, holding->overhead + unseen, holding->contexts);
}

void estimate_close_old(struct policy *policy, unsigned gpu)
{
    struct policy_tenant *tenant;
    TAILQ_FOREACH (tenant, &policy->tenants, in_policy) {
        struct holding *holding = &tenant->gpus[gpu];
        if (estimate_is_open(holding) && holding->open_until && policy->now >= holding->open_until)
            close_one(&policy->ledgers[gpu], holding);
    }
}

uint64_t estimate_share(struct policy *policy, unsigned gpu, uint64_t rise)
{
    uint64_t count = 0;
    struct policy_tenant *tenant;
    TAILQ_FOREACH (tenant, &policy->tenants, in_policy) {
        const struct holding *holding = &tenant->gpus[gpu];
        if (estimate_is_open(holding)) {
            count += holding->contexts - holding->counted_contexts;
            rise += holding->open_bytes;
        }
    }
    if (!count)
        return rise;

    uint64_t bound = ledger_context_bound(&policy->ledgers[gpu]);
    uint64_t each = min_u64(rise / count, bound);
    TAILQ_FOREACH (tenant, &policy->tenants, in_policy) {
        struct holding *holding = &tenant->gpus[gpu];
        if (!estimate_is_open(holding))
            continue;
        holding->overhead -= holding->open_bytes;
        holding->open_bytes = each * (holding->contexts - holding->counted_contexts);
        holding->overhead += holding->open_bytes;
    }
    return less_u64(rise, count * bound);
}

void estimate_close(struct policy *policy, unsigned gpu, bool expected)
{
    struct policy_tenant *tenant;
    TAILQ_FOREACH (tenant, &policy->tenants, in_policy) {
        struct holding *holding = &tenant->gpus[gpu];
        if (!estimate_is_open(holding))
            continue;
        if (!expected)
            close_one(&policy->ledgers[gpu], holding);
        else if (!holding->open_until)
            holding->open_until = policy->now + CONTEXT_TIME;
    }
}

void estimate_lower(struct policy *policy, unsigned gpu, uint64_t fall)
{
    struct policy_tenant *tenant;
    TAILQ_FOREACH (tenant, &policy->tenants, in_policy) {
        struct holding *holding = &tenant->gpus[gpu];
        uint64_t part = holding->measured || tenant->disturbed || holding->provisional
                            ? 0
                            : min_u64(fall, holding->overhead);
        holding->overhead -= part;
        holding->open_bytes = less_u64(holding->open_bytes, part);
        fall -= part;
    }
}
