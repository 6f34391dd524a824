#include "cli/top/stack.h"

struct walk {
    uint64_t total, passed;
    int cells, filled;
    void (*visit)(const struct part *part, void *context);
    void *context;
};

static uint64_t known_part(const json_t *object, const char *key)
{
    uint64_t bytes = roster_figure(object, key);
    return bytes == ROSTER_UNKNOWN ? 0 : bytes;
}

uint64_t stack_used(const json_t *gpu)
{
    uint64_t total = roster_figure(gpu, "total_bytes"), unused = roster_figure(gpu, "free_bytes");
    bool known = total && total != ROSTER_UNKNOWN && unused != ROSTER_UNKNOWN;
    return known ? less_u64(total, unused) : ROSTER_UNKNOWN;
}

/* Ends are rounded rather than sizes, so that many small parts still add up. */
static void advance(struct walk *walk, uint64_t end, enum part_kind kind,
                    const struct member *member)
{
    int filled = (int)((double)end / (double)walk->total * walk->cells + 0.5);
    if (filled > walk->filled)
        walk->visit(&(struct part){kind, member, walk->filled, filled - walk->filled},
                    walk->context);
    walk->filled = filled;
    walk->passed = end;
}

bool stack_walk(const json_t *gpu, const struct roster *roster, int cells,
                void (*visit)(const struct part *part, void *context), void *context)
{
    uint64_t used = stack_used(gpu);
    if (used == ROSTER_UNKNOWN)
        return false;
    struct walk walk = {.total = roster_figure(gpu, "total_bytes"),
                        .cells = cells,
                        .visit = visit,
                        .context = context};
    advance(&walk, less_u64(used, known_part(gpu, "tenant_bytes")), PART_FOREIGN, NULL);
    for (size_t i = 0; i < roster->count; i++) {
        const json_t *holding = roster_holding(&roster->members[i], gpu);
        uint64_t bytes =
            known_part(holding, "resident_bytes") + known_part(holding, "overhead_bytes");
        /* During a move, the tenants' reports may be ahead of the driver's figure, which counts. */
        advance(&walk, walk.passed + min_u64(bytes, used - walk.passed), PART_TENANT,
                &roster->members[i]);
    }
    advance(&walk, used, PART_OVERHEAD, NULL);
    advance(&walk, walk.total, PART_FREE, NULL);
    return true;
}
