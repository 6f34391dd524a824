/* The library's own threads, and waits on the monotonic clock. */
#pragma once

#include "common/base.h"

#include <pthread.h>

/* The thread takes no signal. It is detached unless `joinable` is given. */
bool thread_start(const char *name, void *(*run)(void *), void *argument, pthread_t *joinable);

/* Until the end of the scope: a thread that was cancelled inside the library would keep its locks.
 */
#define THREAD_UNCANCELLABLE                                                   \
    __attribute__((cleanup(thread_restore_cancel), unused)) int cancel_state = \
        thread_forbid_cancel()

int thread_forbid_cancel(void);
void thread_restore_cancel(const int *state);

void thread_init_condition(pthread_cond_t *condition);

/* One wait, which may end early. False once `deadline` has passed; it may be NEVER. */
bool thread_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t deadline);

bool thread_lock_until(pthread_mutex_t *mutex, uint64_t deadline);
