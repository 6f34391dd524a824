/*
 * The lock over everything in memory/, and how a call there says that it needs room.
 *
 * Functions in this folder need the lock unless they say otherwise, and never wait for room or for
 * the program's work. While the lock is free, none of our copies is in flight.
 */
#pragma once

#include "preload/driver.h"

void memory_lock(void);
bool memory_lock_until(uint64_t deadline);
void memory_unlock(void);

/* Goes with an allocation from one attempt to the next. */
struct need {
    uint64_t may_spill; /* in: so much may go to host memory */
    uint64_t approved;  /* in and out: so much is within the job's limit, and not used yet */
    int gpu;
    uint64_t bytes;  /* out, with CUDA_ERROR_OUT_OF_MEMORY: the room to get before trying again */
    bool refused;    /* out: there was room, and the driver had no memory behind it */
    bool unapproved; /* out: `bytes` is to be approved rather than got */
};
