/* Takes over the terminal, and gives it back as it was. */
#pragma once

#include "common/base.h"

#include <poll.h>

#define TERMINAL_ESCAPE 27

bool terminal_open(bool ascii);

/* If a signal asked for the end, this dies of it. */
void terminal_close(void);

/*
 * Waits for a key, a new size, `deadline` or input on `watches`, whose first element it fills in
 * itself. Returns false when a signal or a hang-up asks for the end.
 */
bool terminal_wait(struct pollfd *watches, size_t count, uint64_t deadline);

/* As getch, and never waits. */
int terminal_read_key(void);
