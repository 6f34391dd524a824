/* Which of a slab's 512-byte slots are in use. */
#pragma once

#include "common/scale.h"

#define SLOT_BYTES 512 /* cuMemAlloc's alignment */
#define SLOT_COUNT ((unsigned)(PAGE_BYTES / SLOT_BYTES))

struct slots {
    uint64_t used[SLOT_COUNT / 64];
};

/* The start of the first free run of `count`, or SLOT_COUNT. */
unsigned slots_find(const struct slots *slots, unsigned count);
void slots_mark(struct slots *slots, unsigned first, unsigned count, bool used);
unsigned slots_longest_run(const struct slots *slots);
