#include "daemon/reload.h"

#include "common/log.h"
#include "daemon/daemon.h"
#include "daemon/job.h"
#include "daemon/metrics.h"
#include "daemon/notify.h"
#include "daemon/reserve.h"
#include "daemon/sample.h"
#include "daemon/set.h"
#include "policy/balance.h"

#include <string.h>

const char *reload_check(const struct config_file *file, uint32_t *gpus)
{
    const char *missing = config_find_gpus(file, gpus);
    if (reserve_fits(file->values.reserve, *gpus))
        return missing;
    *gpus = 0;
    return config_blame(file, CONFIG_RESERVE, TUNING_RESERVE_RANGE);
}

const char *reload_apply(struct config_file *file, uint32_t gpus)
{
    /* The one step that can fail comes first. */
    const char *address = file->values.metrics_listen, *refusal = NULL;
    if (strcmp(address, config_values()->metrics_listen) != 0)
        refusal = metrics_listen(*address ? address : NULL);
    if (refusal) {
        config_file_free(file);
        return config_blame(file, CONFIG_METRICS_LISTEN, refusal);
    }

    config_adopt(file, gpus);
    const struct config_values *values = config_values();
    policy_set_turn(daemon_policy, values->turn);
    policy_set_host_budget(daemon_policy, values->host_memory ? values->host_memory : UINT64_MAX);
    policy_set_rebalancing(daemon_policy, values->rebalance);
    reserve_choose(values->reserve);
    sample_take(sample_all());
    job_apply_rules();
    daemon_settle_soon();
    return NULL;
}

static const char *reload(void)
{
    struct config_file file;
    uint32_t gpus;
    const char *refusal = config_read(&file);
    if (refusal)
        return refusal;
    refusal = reload_check(&file, &gpus);
    if (!refusal)
        return reload_apply(&file, gpus);
    config_file_free(&file);
    return refusal;
}

void reload_now(void)
{
    char status[1024];
    notify_reloading();
    const char *refusal = reload();
    if (refusal) {
        snprintf(status, sizeof(status), "keeping the old settings: %s", refusal);
        log_error("%s", status);
    } else {
        bool undone = set_forget_changes();
        snprintf(status, sizeof(status), "reloaded %.800s%s", config_path(),
                 undone ? ", which undoes what `cotenant set` changed in the daemon" : "");
        log_line(undone ? LOG_WARN : LOG_INFO, "%s", status);
    }
    notify_ready(status);
}
