#include "kube/resource.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SEPARATOR "::"

bool resource_init(struct resource *resource, const struct node *node, enum resource_kind kind)
{
    static const struct resource named[] = {
        [RESOURCE_GPU] = {.name = "cotenant.io/gpu", .socket_name = "cotenant-gpu.sock"},
        [RESOURCE_MEMORY] = {.name = "cotenant.io/memory", .socket_name = "cotenant-memory.sock"},
        [RESOURCE_NVSHARE] = {.name = "nvshare.com/gpu", .socket_name = "cotenant-nvshare.sock"},
    };
    *resource = named[kind];
    resource->node = node;
    resource->kind = kind;
    const struct node_options *options = &node->options;
    for (unsigned card = 0; card < node->card_count; card++) {
        uint64_t count = options->shares;
        if (kind == RESOURCE_MEMORY) {
            /* One byte more, since a ratio such as 1.15 is not exact. */
            double bytes = (double)node->cards[card].bytes * options->overcommit;
            count = ((uint64_t)bytes + 1) / options->memory_unit;
        }
        if (count > RESOURCE_MOST_DEVICES - resource->device_count)
            return false;
        resource->devices[card] = (unsigned)count;
        resource->device_count += (unsigned)count;
    }
    return true;
}

void resource_write_id(const struct resource *resource, struct resource_device device,
                       char id[RESOURCE_ID_SIZE])
{
    snprintf(id, RESOURCE_ID_SIZE, "%s" SEPARATOR "%u", resource->node->cards[device.card].uuid,
             device.number);
}

bool resource_read_id(const struct resource *resource, const char *id,
                      struct resource_device *device)
{
    const char *separator = strstr(id, SEPARATOR);
    if (!separator)
        return false;
    unsigned long number = strtoul(separator + strlen(SEPARATOR), NULL, 10);
    for (unsigned card = 0; card < resource->node->card_count; card++) {
        if (number >= resource->devices[card])
            continue;
        /* Only the very spelling that was offered counts. */
        char offered[RESOURCE_ID_SIZE];
        *device = (struct resource_device){card, (unsigned)number};
        resource_write_id(resource, *device, offered);
        if (strcmp(id, offered) == 0)
            return true;
    }
    return false;
}

void resource_spread(const struct resource *resource, const unsigned *spare, unsigned *taken,
                     unsigned wanted)
{
    unsigned card_count = resource->node->card_count;
    unsigned left[MAX_GPUS];
    for (unsigned card = 0; card < card_count; card++) {
        left[card] = spare[card];
        wanted = (unsigned)less_u64(wanted, taken[card]);
    }
    while (wanted) {
        unsigned best = 0;
        unsigned best_rank = 0;
        for (unsigned card = 0; card < card_count; card++) {
            unsigned rank = left[card] + (left[card] && taken[card] ? RESOURCE_MOST_DEVICES : 0);
            if (rank > best_rank) {
                best = card;
                best_rank = rank;
            }
        }
        if (!best_rank)
            return;
        unsigned step = (unsigned)min_u64(wanted, left[best]);
        taken[best] += step;
        left[best] -= step;
        wanted -= step;
    }
}
