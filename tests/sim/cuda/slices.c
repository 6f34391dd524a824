#include "slices.h"

#include "common/clock.h"
#include "entry.h"

#include <stdatomic.h>
#include <sys/prctl.h>

#define SLICE (2 * MILLISECOND)
/* A slice loses this much if the last was another process's, as on an H200. */
#define SWITCH (140 * MICROSECOND)
/* How soon one process notices that another has come or gone. */
#define LONGEST_STEP (SLICE / 4)
#define CLAIM_TIME (100 * MILLISECOND)
/* Enough for a stream to get from one kernel to the next. */
#define BETWEEN_KERNELS (50 * MICROSECOND)

static atomic_uint running[MAX_GPUS];

/* When the stream's last kernel was due to end. The next makes up for a thread that woke late. */
static __thread uint64_t free_at;

void slices_renew(unsigned gpu)
{
    machine_claim(&entry_account, gpu, clock_now() + CLAIM_TIME);
}

void slices_begin(unsigned gpu)
{
    running[gpu]++;
    slices_renew(gpu);
    meter_begin(machine_meter(&entry_account, gpu), gpu);
}

void slices_end(unsigned gpu)
{
    meter_end(machine_meter(&entry_account, gpu), gpu);
    if (--running[gpu] == 0)
        machine_claim(&entry_account, gpu, clock_now() + BETWEEN_KERNELS);
}

void slices_spend(unsigned gpu, uint64_t time, uint64_t ready_at)
{
    struct meter *meter = machine_meter(&entry_account, gpu);
    if (!free_at)
        prctl(PR_SET_TIMERSLACK, 1);
    free_at = max_u64(max_u64(free_at, ready_at), clock_now() - CLAIM_TIME);
    while (time > 0) {
        slices_renew(gpu);
        bool own = machine_has_slice(&entry_account, gpu, free_at / SLICE);
        uint64_t step = min_u64(SLICE - free_at % SLICE, LONGEST_STEP);
        if (own && free_at % SLICE < SWITCH &&
            !machine_has_slice(&entry_account, gpu, free_at / SLICE - 1)) {
            step = SWITCH - free_at % SLICE;
        } else if (own) {
            step = min_u64(step, time);
            time -= step;
        }
        free_at += step;
        uint64_t now = clock_now();
        if (now >= free_at)
            continue;
        if (!own)
            meter_end(meter, gpu);
        clock_sleep(free_at - now);
        if (!own)
            meter_begin(meter, gpu);
    }
}
