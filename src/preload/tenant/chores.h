/*
 * What a tenant stops its own program for, briefly. The caller holds the mover's lock, and opens
 * the gate afterwards.
 */
#pragma once

#include "common/base.h"

/* These return when to do it next, so that each takes a small part of the program's time. */
uint64_t chores_survey(void);
uint64_t chores_look(void);

/* Spills `bytes` of its own. Returns whether that has freed any device memory. */
bool chores_make_way(int gpu, uint64_t bytes);
