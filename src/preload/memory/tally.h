/*
 * The driver's memory that counts against the job's limit, but that the driver lists for nobody:
 * the program's own managed memory, and what an open capture will allocate once it is launched.
 */
#pragma once

#include "preload/memory/span.h"

struct tally {
    struct span span;
    int gpu;
    void *owner; /* the context, or NULL for the open captures */
};

/* Takes the place of the `approved` bytes. False, and no change, if the host is out of memory. */
bool tally_note(struct tally tally, uint64_t *approved);

/* Returns what began at that address. Its size is zero if nothing did. */
struct tally tally_forget(uint64_t address);
void tally_forget_owner(const void *owner);
