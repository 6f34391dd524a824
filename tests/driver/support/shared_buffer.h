/* A buffer that a program and its sibling share by legacy IPC, and write in turn. */
#pragma once

#include "gpu.h"
#include "self.h"

/* For sibling_init. */
static struct {
    CUipcMemHandle handle;
    size_t size;
    uint64_t seed;
    CUdeviceptr opened;
} shared;

static inline void open_it(void)
{
    MUST(cuIpcOpenMemHandle(&shared.opened, shared.handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
}

static inline void close_it(void)
{
    OK(cuIpcCloseMemHandle(shared.opened));
}

static inline void take_turn(CUdeviceptr address)
{
    CHECK(gpu_holds(address, shared.size, shared.seed));
    gpu_fill(address, shared.size, ++shared.seed);
    self_evict_unchecked();
}

static inline void take_siblings_turn(void)
{
    take_turn(shared.opened);
}
