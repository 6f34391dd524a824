/* What the benchmark's programs share. Each prints one JSON object of medians, in seconds. */
#pragma once

#include "driver/support/gpu.h"

#include "common/clock.h"

/* The program's one argument: a number of bytes, in whole pages. */
size_t measure_size_argument(int argc, char **argv);

/* Huge pages, touched and registered with the driver. */
char *measure_host_buffer(size_t size);

/* Adds the median of the times, which it sorts, to the object. */
void measure_report(const char *name, double *seconds, size_t count);
_Noreturn void measure_finish(void);

static inline double measure_since(uint64_t start)
{
    return (double)(clock_now() - start) / SECOND;
}
