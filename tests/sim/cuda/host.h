/* Host memory that a GPU can reach, at its own address: pinned, registered or managed. */
#pragma once

#include "context.h"
#include "range.h"

enum host_kind {
    HOST_PINNED,
    HOST_REGISTERED,
    HOST_MANAGED
};

struct host_region {
    struct range range;
    enum host_kind kind;
    uint64_t id;
    unsigned flags;
    bool sync_memops;
    struct belonging belonging;
};

struct host_region *host_find(uint64_t address);
bool host_has_managed(void);

/* Waits for the work that may use the region that starts there, and then ends it. */
CUresult host_free(uint64_t address, enum host_kind kind);
