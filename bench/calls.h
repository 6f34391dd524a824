/* Bursts of one kind of driver call. Each lasts about `duration`, and returns seconds a call. */
#pragma once

#include "driver/support/gpu.h"

/* The kernels of these two add zero to the word. */
double calls_launch(uint64_t duration, CUdeviceptr word);
double calls_replay(uint64_t duration, CUdeviceptr word);

/* An allocation and its free count as one call. */
double calls_allocate(uint64_t duration, size_t size);
