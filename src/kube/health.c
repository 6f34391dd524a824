#include "kube/health.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/runtime_folder.h"
#include "gpus/gpus.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static struct runtime runtime;
static uint64_t daemon_seen; /* or the plugin's start */

const char *health_open(struct node *node)
{
    const char *error = gpus_open();
    if (error)
        return error;
    node->card_count = gpus_count();
    for (unsigned gpu = 0; gpu < node->card_count; gpu++) {
        struct node_card *card = &node->cards[gpu];
        snprintf(card->uuid, sizeof(card->uuid), "%.*s", NODE_UUID_LENGTH,
                 gpus_device(gpu)->uuid_text);
        struct gpus_memory memory;
        card->lost = !gpus_read_memory(gpu, &memory);
        card->bytes = card->lost ? 0 : memory.total;
        if (card->lost)
            log_warn("%s does not tell its size, so none of its memory is offered", card->uuid);
    }
    const char *named = getenv(RUNTIME_VARIABLE);
    snprintf(runtime.dir, sizeof(runtime.dir), "%s",
             named && *named ? named : node->options.host_runtime_dir);
    daemon_seen = clock_now();
    return NULL;
}

static bool check_card(struct node_card *card, unsigned gpu)
{
    struct gpus_memory memory;
    bool lost = !gpus_read_memory(gpu, &memory);
    if (lost == card->lost)
        return false;
    card->lost = lost;
    log_warn("%s %s", card->uuid, lost ? "is lost, and takes no new pods" : "is back");
    return true;
}

/*
 * A pod that starts without a daemon runs unshared, and may take the whole card. But kubelet fails
 * a pod for good if it arrives while the devices are unhealthy, so a mere restart must not show.
 */
static bool check_daemon(struct node *node)
{
    if (node->options.daemon_grace == NEVER)
        return false;
    int fd = runtime_connect(&runtime, RUNTIME_TENANT);
    if (fd >= 0) {
        close(fd);
        daemon_seen = clock_now();
    }
    bool gone = fd < 0 && clock_now() - daemon_seen > node->options.daemon_grace;
    if (gone == node->daemon_gone)
        return false;
    node->daemon_gone = gone;
    if (gone)
        log_warn("taking no new pods: %s", runtime.error);
    else
        log_warn("the daemon is back");
    return true;
}

bool health_check(struct node *node)
{
    bool changed = check_daemon(node);
    for (unsigned gpu = 0; gpu < node->card_count; gpu++)
        changed |= check_card(&node->cards[gpu], gpu);
    return changed;
}
