/* The program's own managed memory. It stays the driver's, but counts against the job's limit. */
#pragma once

#include "preload/memory/span.h"

struct managed {
    struct span span;
    int gpu;
    void *context;
};

/* False, and nothing is counted, if the host is out of memory. */
bool managed_note(struct managed managed);

/* Returns what began at that address. Its size is zero if nothing did. */
struct managed managed_forget(uint64_t address);
void managed_forget_context(const void *context);
