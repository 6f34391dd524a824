/* The checkpoint calls, for a process on itself, and how they hold up all other calls. */
#pragma once

/* Around a call that a locked process may not make. The first waits until it runs. */
void checkpoint_enter_call(void);
void checkpoint_leave_call(void);
