/*
 * The way into every driver call, and the state of the process. One lock guards all of the
 * simulator; a call holds it throughout, except while it waits for work.
 */
#pragma once

#include "base.h"

#include <pthread.h>

enum entry_flags {
    ENTRY_PLAIN = 0,      /* needs only cuInit */
    ENTRY_EARLY = 1,      /* not even that */
    ENTRY_CONTEXT = 2,    /* needs a current context without a sticky error */
    ENTRY_UNSAFE = 4,     /* forbidden by the capture modes */
    ENTRY_PER_THREAD = 8, /* the null stream is the thread's own */
    ENTRY_LOCAL = 16,     /* concerns only the thread, so no other holds it up */
    ENTRY_ANSWERS = 32,   /* even while the process is locked or checkpointed */
    ENTRY_RELIABLE = 64,  /* no failure is injected: the simulated NVML makes this call */
};

struct entry_site {
    const char *symbol;
    const struct export *_Atomic export;
};

CUresult entry_begin(struct entry_site *site, unsigned flags);
void entry_end(const CUresult *begun);

#define API __attribute__((visibility("default"))) CUresult

/* The first statement of an exported function. The lock is held until that returns. */
#define ENTER(flags)                                                                        \
    static struct entry_site site_ = {.symbol = __func__};                                  \
    __attribute__((cleanup(entry_end))) const CUresult begun_ = entry_begin(&site_, flags); \
    REQUIRE_OR(begun_ == CUDA_SUCCESS, begun_)

/* An exported function that is one expression. */
#define DEFINE(symbol, flags, parameters, result) \
    API symbol parameters                         \
    {                                             \
        ENTER(flags);                             \
        return result;                            \
    }

/* The same, together with its older version or its per-thread variant. */
#define DEFINE_V2(symbol, flags, parameters, result) \
    DEFINE(symbol, flags, parameters, result)        \
    DEFINE(symbol##_v2, flags, parameters, result)
#define DEFINE_PTSZ(symbol, flags, parameters, result) \
    DEFINE(symbol, flags, parameters, result)          \
    DEFINE(symbol##_ptsz, (flags) | ENTRY_PER_THREAD, parameters, result)
#define DEFINE_PTDS(symbol, flags, parameters, result) \
    DEFINE(symbol, flags, parameters, result)          \
    DEFINE(symbol##_ptds, (flags) | ENTRY_PER_THREAD, parameters, result)

/* Stores a result through a pointer that the program may have left null. */
#define GIVE(pointer, value) \
    ((pointer) ? (*(pointer) = (value), CUDA_SUCCESS) : CUDA_ERROR_INVALID_VALUE)
#define GIVE_IF_WANTED(pointer, value) ((void)GIVE(pointer, value))

struct entry_thread {
    uint64_t id;
    bool per_thread; /* of the call in progress */
    bool counted;    /* that call keeps the process from being locked */
    bool worker;
};

extern _Thread_local struct entry_thread entry_thread;
extern pthread_mutex_t entry_lock;

/* What this process's device memory is charged to. */
extern struct machine_account entry_account;

bool entry_exiting(void);
uint64_t entry_next_id(void);
int entry_driver_version(void);

/* Detached, and with all signals blocked. */
void entry_start_thread(void *(*run)(void *), void *argument);
