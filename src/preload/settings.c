#include "preload/settings.h"

#include "common/log.h"
#include "common/units.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

struct settings settings;

static const char *variable(const char *name, const char *otherwise)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : otherwise;
}

#define SET(field, ...) (void)snprintf(field, sizeof(field), __VA_ARGS__)

/* Under a bare preload, the job is the Slurm job; failing that, the daemon works it out. */
static void read_job(struct wire_hello *hello)
{
    const char *id = variable("COTENANT_JOB_ID", NULL);
    const char *slurm = variable("SLURM_JOB_ID", NULL);
    if (id)
        SET(hello->job_id, "%s", id);
    else if (slurm)
        SET(hello->job_id, "slurm-%s", slurm);
    SET(hello->job_name, "%s", variable("COTENANT_NAME", program_invocation_short_name));
    SET(hello->gang, "%s", variable("COTENANT_GANG", ""));
}

void settings_read(void)
{
    read_job(&settings.hello);
    SET(settings.swap_dir, "%s", variable("COTENANT_SWAP_DIR", "/var/tmp"));

    settings.host_memory = UINT64_MAX;
    const char *text = variable("COTENANT_HOST_MEMORY", NULL);
    uint64_t bytes = 0;
    const char *refusal = text ? units_parse_size(text, 0, &bytes) : NULL;
    if (refusal)
        log_warn("ignoring COTENANT_HOST_MEMORY=%s: %s", text, refusal);
    else if (text)
        settings.host_memory = bytes;
}
