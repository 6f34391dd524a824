/*
 * The check before every driver call that is not gated. A checkpointed process blocks or crashes in
 * nearly any of them, so a tenant is parked only while none is under way, and the next one wakes
 * it.
 *
 * The lobby closes only while it is empty, and only behind a closed gate. It opens before the gate.
 */
#pragma once

#include "preload/gate.h"

#define LOBBY_CLOSED (UINT32_C(1) << 31)

static inline bool lobby_try_enter(void)
{
    if (!(atomic_fetch_add(&gate.lobby, 1) & LOBBY_CLOSED))
        return true;
    atomic_fetch_sub(&gate.lobby, 1);
    return false;
}

static inline void lobby_leave(void)
{
    atomic_fetch_sub(&gate.lobby, 1);
}

static inline bool lobby_try_close(void)
{
    return atomic_compare_exchange_strong(&gate.lobby, &(uint32_t){0}, LOBBY_CLOSED);
}

static inline void lobby_open(void)
{
    atomic_fetch_and(&gate.lobby, ~LOBBY_CLOSED);
}

static inline bool lobby_is_closed(void)
{
    return gate.lobby & LOBBY_CLOSED;
}
