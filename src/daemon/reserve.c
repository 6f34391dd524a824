#include "daemon/reserve.h"

#include "daemon/config.h"
#include "daemon/daemon.h"
#include "gpus/gpus.h"

static struct tuning_reserve chosen;
static uint64_t applied[MAX_GPUS];

static uint64_t of_card(struct tuning_reserve reserve, uint64_t total)
{
    return reserve.bytes + (uint64_t)((double)total * reserve.percent / 100);
}

bool reserve_fits(struct tuning_reserve reserve, uint32_t gpus)
{
    for (EACH_GPU(gpu, reserve.bytes || reserve.percent > 0 ? gpus : 0)) {
        struct gpus_memory memory;
        if (gpus_read_memory(gpu, &memory) &&
            of_card(reserve, memory.total) >= less_u64(memory.total, memory.reserved))
            return false;
    }
    return true;
}

void reserve_choose(struct tuning_reserve reserve)
{
    chosen = reserve;
}

void reserve_apply(unsigned gpu, uint64_t total)
{
    uint64_t bytes = config_gpus() >> gpu & 1 ? of_card(chosen, total) : 0;
    if (bytes != applied[gpu])
        policy_set_reserve(daemon_policy, gpu, bytes);
    applied[gpu] = bytes;
}

uint64_t reserve_bytes(unsigned gpu)
{
    return applied[gpu];
}
