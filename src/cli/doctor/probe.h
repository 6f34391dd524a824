/* Finds facts in a child process, so that whatever hangs or crashes there becomes a fact too. */
#pragma once

#include "common/base.h"

#include <jansson.h>

typedef void probe_work(json_t *section, const void *argument);

/*
 * Runs `work` on an empty object, and returns that as the child last told it. The child has
 * `patience` for each step. If it did not finish, "cut_short" says how and in which step.
 */
json_t *probe_run(probe_work *work, const void *argument, uint64_t patience);

/* In the child: tells all that is known so far, and names what comes next, as in "cuInit". */
void probe_step(const char *step);

/* In the child: its last line on standard error, without the program's name. To be freed. */
char *probe_last_error(void);
