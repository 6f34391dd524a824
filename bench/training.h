/* A stand-in for a training. A step is a kernel of a few ms that adds 1 to a slice of its memory.
 */
#pragma once

#include "driver/support/gpu.h"

struct training_plan {
    uint64_t batch; /* steps between two synchronises */
    uint64_t phase; /* steps between two rests; zero is no rest */
    uint64_t rest;  /* nanoseconds */
};

/* Queues that many steps, then waits for them. */
void training_steps(CUdeviceptr memory, size_t size, uint64_t count);

/* Runs until there is input. The log gets a line for each step: the time at which the GPU ended it.
 */
void training_run(CUdeviceptr memory, size_t size, struct training_plan plan, const char *log);

/* Subtracts what the steps added. A step that was lost or done twice leaves the memory changed. */
void training_undo(CUdeviceptr memory, size_t size);
