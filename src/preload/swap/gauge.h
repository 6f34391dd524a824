/*
 * What is really free on a card, read through NVML just before a restore. A grant may be old by
 * then, as when the process was stopped. Only the mover calls these.
 */
#pragma once

#include "common/base.h"

/* Before parking: later, a constructor that waits for the wake may hold the loader's lock. */
void gauge_open(void);

/* False if it cannot tell. */
bool gauge_free_bytes(int gpu, uint64_t *bytes);
