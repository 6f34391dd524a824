/*
 * A second process that runs steps of this program: an exec'd copy with a context of its own.
 * Neither has the right to trace the other.
 */
#pragma once

#include "check.h"

/* First in main. `state` goes with each step and comes back. In the sibling, it never returns. */
void sibling_init(int argc, void *state, size_t size);

/* The sibling inherits the descriptors that are not closed on exec. */
void sibling_start(void);

/* Waits for the step. Its failed checks count here too. */
#define SIBLING(step) sibling_run(CHECK_PLACE, #step, step)
void sibling_run(const char *file, int line, const char *name, void (*step)(void));

void sibling_end(void);
void sibling_kill(void);
