/* Reads memory that may not be there. All of it needs the lock of stack.c. */
#pragma once

#include "common/base.h"

/* Before the first stack; and in a forked child, which must not keep the means to read its parent.
 */
void peek_start(void);
void peek_stop(void);

/* Before each stack is recorded. */
void peek_begin(void);

/* Whether the range lies in the part of this thread's stack that is in use. */
bool peek_is_on_stack(uintptr_t address, size_t size);

bool peek_is_main_thread(void);

/* Fails where a load would fault. Off the stack, each new page costs a system call. */
bool peek(void *copy, uintptr_t address, size_t size);

/* Zero if it fails. */
uintptr_t peek_word(uintptr_t address);

/* Whether the system has refused that call, since peek_begin. */
bool peek_is_forbidden(void);
