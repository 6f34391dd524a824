/*
 * Keeps the program's queue of work short while a neighbour may want its memory at short notice,
 * so that the drain is short too. Otherwise a framework runs seconds ahead of the GPU.
 */
#pragma once

#include "preload/room/room.h"

static inline bool pace_is_on(void)
{
    return atomic_load_explicit(&room_paced, memory_order_relaxed);
}

/* While it is on: before a gated call, outside the gate. */
void pace_count_call(void);
