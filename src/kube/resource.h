/*
 * A resource that pods ask for, as kubelet counts it: in devices, each a share or a unit of memory
 * of one card. A device's id is the card's UUID, "::" and a number. So the plugin stores nothing,
 * and the ids that kubelet remembers mean the same after a restart.
 */
#pragma once

#include "kube/node.h"

/* Their list fits in one message. */
#define RESOURCE_MOST_DEVICES 50000
#define RESOURCE_ID_SIZE 64

enum resource_kind {
    RESOURCE_GPU,
    RESOURCE_MEMORY,
    RESOURCE_NVSHARE,
    RESOURCE_KINDS
};

struct resource {
    const struct node *node;
    enum resource_kind kind;
    const char *name;
    const char *socket_name;
    unsigned devices[MAX_GPUS]; /* on each card */
    unsigned device_count;
};

struct resource_device {
    unsigned card;
    unsigned number;
};

/* Fails if it would have too many devices. */
bool resource_init(struct resource *resource, const struct node *node, enum resource_kind kind);

void resource_write_id(const struct resource *resource, struct resource_device device,
                       char id[RESOURCE_ID_SIZE]);
bool resource_read_id(const struct resource *resource, const char *id,
                      struct resource_device *device);

/*
 * Adds to `taken` until it holds `wanted` devices or `spare` is used up; both count by card. One
 * container stays on as few cards as it can, and starts on the card with the most to spare.
 */
void resource_spread(const struct resource *resource, const unsigned *spare, unsigned *taken,
                     unsigned wanted);
