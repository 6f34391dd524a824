/*
 * What a tenant does with its memory unasked. The caller holds the mover's lock, and opens the gate
 * if a chore has closed it.
 */
#pragma once

#include "common/base.h"

enum chores_occasion {
    CHORES_PERIODIC,
    CHORES_ASKED, /* also if no call has come since the last */
    CHORES_BRIEF, /* the same, but a call of the program waits for it */
};

/* These return when to do it next, so that each takes a small part of the program's time. */
uint64_t chores_survey(enum chores_occasion occasion);
uint64_t chores_look(void);

/* Spills until `bytes` of its room are unused. Returns whether that has freed any device memory. */
bool chores_make_way(int gpu, uint64_t bytes);
