/* What a job gets: its wishes, filled in with its user's defaults and cut to the ceilings. */
#pragma once

#include "common/wire.h"

#include <sys/types.h>

struct rules_cut {
    char text[WIRE_TEXT_SIZE]; /* the ceilings that were passed, for the user; empty if none */
};

/* For a job on those GPUs. A default that is cut is not named in `cut`, which may be NULL. */
struct wire_terms rules_apply(struct wire_terms wishes, uid_t uid, uint32_t gpus,
                              struct rules_cut *cut);
