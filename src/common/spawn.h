/*
 * Starts a program from inside somebody else's process, which must not notice: no fork handlers
 * run, no page tables are copied, no SIGCHLD arrives, and no child is left to reap.
 */
#pragma once

#include "common/base.h"

/*
 * The program gets default signal handling, /dev/null for input and output, and `error_fd`, which
 * is above 2, for its errors. Sets errno if it could not be executed.
 */
bool spawn_detached(char *const argv[], char *const environment[], int error_fd);
