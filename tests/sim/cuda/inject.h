/* Faults on demand: COTENANT_SIM_FAIL and COTENANT_SIM_SIGNAL. */
#pragma once

#include "base.h"
#include "exports.h"

/* Counts a call before it takes the lock. May raise a signal, or return the call's failure. */
CUresult inject_call(const struct export *call);
