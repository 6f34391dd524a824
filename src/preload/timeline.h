/* Marks the steps of a hand-over in the debug log, on a clock that all processes share. */
#pragma once

#include "common/clock.h"
#include "common/log.h"

#include <inttypes.h>

static inline void timeline_mark(const char *event, uint64_t bytes)
{
    log_debug("timeline %s %" PRIu64 " %" PRIu64, event, clock_now(), bytes);
}
