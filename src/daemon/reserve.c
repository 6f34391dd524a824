#include "daemon/reserve.h"

#include "daemon/daemon.h"
#include "gpus/gpus.h"

static struct tuning_reserve chosen;
static uint64_t applied[MAX_GPUS];

static uint64_t of_card(struct tuning_reserve reserve, uint64_t total)
{
    return reserve.bytes + (uint64_t)((double)total * reserve.percent / 100);
}

bool reserve_choose(struct tuning_reserve reserve)
{
    for (unsigned gpu = 0; (reserve.bytes || reserve.percent > 0) && gpu < gpus_count(); gpu++) {
        struct gpus_memory memory;
        if (gpus_read_memory(gpu, &memory) &&
            of_card(reserve, memory.total) >= less_u64(memory.total, memory.reserved))
            return false;
    }
    chosen = reserve;
    return true;
}

void reserve_apply(unsigned gpu, uint64_t total)
{
    uint64_t bytes = of_card(chosen, total);
    if (bytes != applied[gpu])
        policy_set_reserve(daemon_policy, gpu, bytes);
    applied[gpu] = bytes;
}

uint64_t reserve_bytes(unsigned gpu)
{
    return applied[gpu];
}
