/* The host memory of a set of processes, by part. A page that they share counts once. */
#pragma once

#include "common/base.h"

#include <jansson.h>
#include <sys/types.h>

enum host_part {
    HOST_HEAP,         /* memory that is no file's: heap, stacks, shared memory */
    HOST_PINNED,       /* by the driver; cuMemHostRegister leaves no mark, so that stays heap */
    HOST_CUDA_LIBRARY, /* code and data of the driver and of NVIDIA's libraries */
    HOST_OTHER_FILE,
    HOST_COTENANT, /* host copies, and the library itself */
    HOST_PARTS
};

struct host_usage {
    bool known;
    uint64_t resident[HOST_PARTS];
    /* Includes what is resident, but no addresses that are only reserved. */
    uint64_t mapped[HOST_PARTS];
    /* How much too high the plain sum of the processes' RSS was. */
    uint64_t overlap;
};

/*
 * Reads smaps, which is slow, as it walks the page tables. A process that is
 * gone or closed to us is left out, and if all are, the result is not known.
 */
struct host_usage host_measure(const pid_t *pids, size_t count);
/* The same where /proc is another folder. */
struct host_usage host_measure_under(const char *proc, const pid_t *pids, size_t count);

/* The sum of the resident parts. */
uint64_t host_resident(const struct host_usage *usage);

/*
 * That sum, cheaply enough for every sample. Shared pages are taken to be as in `latest`, which
 * may be unknown or NULL. False if no process could be read.
 */
bool host_estimate(const pid_t *pids, size_t count, const struct host_usage *latest,
                   uint64_t *resident);

/* The profile's "host" object for the usage at the peak. If that is unknown, all is null. */
json_t *host_json(const struct host_usage *peak);
