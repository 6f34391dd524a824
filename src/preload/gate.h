/*
 * The check before every driver call that can touch device memory.
 *
 * The gate is open only while all of the tenant's extents are mapped. It never waits: a caller
 * that finds it closed waits in `room`, and whoever closed it polls until it is empty.
 */
#pragma once

#include "common/clock.h"

#include <stdatomic.h>

/* One word, so that entering is one atomic step: calls inside, the closed bit, calls ever made. */
#define GATE_CLOSED (UINT64_C(1) << 31)
#define GATE_INSIDE (GATE_CLOSED - 1)
#define GATE_CALL (UINT64_C(1) << 32)

struct gate {
    _Alignas(64) _Atomic uint64_t word;
    _Atomic uint64_t last_left;
    _Atomic uint64_t openings; /* while this stands still behind a closed gate, so does memory */
};

extern struct gate gate;

/* A profiler's callback may call the driver from inside a call; only the outermost one counts. */
extern __thread unsigned gate_depth __attribute__((tls_model("initial-exec")));

static inline bool gate_try_enter(void)
{
    if (gate_depth == 0 && (atomic_fetch_add(&gate.word, GATE_CALL + 1) & GATE_CLOSED)) {
        atomic_fetch_sub(&gate.word, 1);
        return false;
    }
    gate_depth++;
    return true;
}

static inline void gate_leave(void)
{
    if (--gate_depth > 0)
        return;
    atomic_store_explicit(&gate.last_left, clock_read(CLOCK_MONOTONIC_COARSE),
                          memory_order_relaxed);
    atomic_fetch_sub(&gate.word, 1);
}

static inline void gate_close(void)
{
    atomic_fetch_or(&gate.word, GATE_CLOSED);
}

static inline void gate_open(void)
{
    gate.openings++;
    atomic_fetch_and(&gate.word, ~GATE_CLOSED);
}

static inline bool gate_is_closed(void)
{
    return gate.word & GATE_CLOSED;
}

static inline bool gate_is_empty(void)
{
    return (gate.word & GATE_INSIDE) == 0;
}

/* Differs from an earlier reading if any call has come since. */
static inline uint32_t gate_calls(void)
{
    return (uint32_t)(gate.word / GATE_CALL);
}
