#include "cli/excess.h"

#include "cli/cli.h"
#include "cli/field.h"

static uint64_t bytes(const json_t *object, const char *key)
{
    json_int_t value = json_integer_value(json_object_get(object, key));
    return value > 0 ? (uint64_t)value : 0;
}

static bool agree(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

static const json_t *counterpart(const json_t *owner, const json_t *holding)
{
    return field_find(json_object_get(owner, "gpus"), "uuid", json_object_get(holding, "uuid"));
}

static bool has_own_limit(const json_t *snapshot, const json_t *holding)
{
    const json_t *gpu = counterpart(snapshot, holding);
    uint64_t for_tenants = less_u64(bytes(gpu, "tenant_bytes") + bytes(gpu, "free_bytes"),
                                    bytes(gpu, "reserve_bytes"));
    return bytes(holding, "limit_bytes") && bytes(holding, "limit_bytes") != for_tenants;
}

bool excess_is_possible(const json_t *snapshot)
{
    size_t i, j;
    const json_t *tenant, *holding;
    json_array_foreach (json_object_get(snapshot, "tenants"), i, tenant)
        json_array_foreach (json_object_get(tenant, "gpus"), j, holding)
            if (has_own_limit(snapshot, holding))
                return true;
    return false;
}

/* What the job holds on that GPU if that is too much, else zero. */
static uint64_t held_in_excess(const json_t *snapshot, const json_t *tenant, const json_t *holding,
                               const json_t **last_mate)
{
    if (!has_own_limit(snapshot, holding))
        return 0;
    uint64_t held = 0;
    size_t i;
    const json_t *mate;
    json_array_foreach (json_object_get(snapshot, "tenants"), i, mate) {
        const json_t *part = counterpart(mate, holding);
        if (!part || !agree(mate, tenant, "job_id") || !agree(mate, tenant, "user"))
            continue;
        held += bytes(part, "allocated_bytes") + bytes(part, "overhead_bytes");
        *last_mate = mate;
    }
    return held > bytes(holding, "limit_bytes") ? held : 0;
}

bool excess_of_job(const json_t *snapshot, const json_t *tenant)
{
    size_t i;
    const json_t *holding, *last_mate;
    json_array_foreach (json_object_get(tenant, "gpus"), i, holding)
        if (held_in_excess(snapshot, tenant, holding, &last_mate))
            return true;
    return false;
}

char *excess_describe(const json_t *snapshot, const json_t *tenant, const json_t *holding)
{
    const json_t *last_mate = NULL;
    uint64_t held = held_in_excess(snapshot, tenant, holding, &last_mate);
    if (!held || last_mate != tenant)
        return NULL;
    return cli_format(
        "%s holds %s on GPU %s, above its limit of %s: it keeps that, but gets no more",
        field_text(tenant, "job"), units_size(held).text,
        field_count(counterpart(snapshot, holding), "index").text,
        field_size(holding, "limit_bytes").text);
}
