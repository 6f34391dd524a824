/*
 * A program's dealings with cotenant about itself, through the command that COTENANT_BIN names.
 * Without that variable they do nothing. Nothing here calls the driver.
 */
#pragma once

#include "check.h"

#include "common/clock.h"

#include <sys/types.h>

/* Its entry in the status, on the first GPU. */
struct self_status {
    uint64_t overhead; /* 0 if unknown */
    uint64_t evictions, copied_out, copied_in, host, allocated, resident, swapped;
};

bool self_managed(void);
struct self_status self_status(void);

/* Under cotenant, a field of the status must come to `expected`; reports take a moment. */
#define SELF_EXPECT(field, expected) \
    self_expect(CHECK_PLACE, #field, offsetof(struct self_status, field), expected)
void self_expect(const char *file, int line, const char *name, size_t offset, uint64_t expected);

/* Evicts the program, and checks that it holds memory and that all of it is swapped. */
void self_evict(void);

/* For a program with memory that cannot move, or with threads that bring it back at once. */
void self_evict_unchecked(void);

/* The steps of self_evict, for an eviction that has to wait for the program. */
pid_t self_evict_begin(void);
bool self_evict_end(pid_t command); /* whether the command succeeded */
void self_check_swapped(void);

/* Returns a child's exit status, or -1 if a signal ended it. */
int self_reap(pid_t child);
