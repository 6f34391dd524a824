/* Tells, when a thread crashes, which call that thread was in, and prints its stack. */
#pragma once

void crash_watch(void);

/* The name must outlive the thread. */
void crash_enter(const char *call);
