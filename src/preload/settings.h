/* The job's settings, read from the environment once, when the tenant starts. */
#pragma once

#include "common/wire.h"

#include <limits.h>

struct settings {
    struct wire_hello hello; /* the names; the caller adds the GPUs */
    uint64_t host_memory;    /* the most RAM for host copies */
    char swap_dir[PATH_MAX];
};

extern struct settings settings;

/* A bad value gets a warning and its default: the program is not ours to end. */
void settings_read(void);

/* The part that a query needs, for any process. False if nothing says that it is in a job. */
bool settings_read_query(struct wire_query *query);

/* Under a bare preload, the job is the Slurm job. Failing that, `job_id` is left as it is. */
void settings_read_job_id(char job_id[WIRE_NAME_SIZE]);
