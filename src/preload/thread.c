#include "preload/thread.h"

#include "common/clock.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>

struct start {
    const char *name;
    void *(*run)(void *);
    void *argument;
};

static void *begin(void *argument)
{
    struct start start = *(struct start *)argument;
    free(argument);
    prctl(PR_SET_NAME, start.name);
    return start.run(start.argument);
}

bool thread_start(const char *name, void *(*run)(void *), void *argument, pthread_t *joinable)
{
    struct start *start = malloc(sizeof(*start));
    if (!start)
        return false;
    *start = (struct start){name, run, argument};

    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    int error = pthread_create(&thread, NULL, begin, start);
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    if (error)
        free(start);
    else if (joinable)
        *joinable = thread;
    else
        pthread_detach(thread);
    return !error;
}

int thread_forbid_cancel(void)
{
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    return state;
}

void thread_restore_cancel(const int *state)
{
    pthread_setcancelstate(*state, NULL);
}

void thread_init_condition(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool thread_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t deadline)
{
    if (deadline == NEVER)
        return pthread_cond_wait(condition, mutex) == 0;
    struct timespec until = clock_timespec(deadline);
    return pthread_cond_timedwait(condition, mutex, &until) == 0;
}

/* Polls, because a timed lock on the monotonic clock needs glibc 2.30. */
bool thread_lock_until(pthread_mutex_t *mutex, uint64_t deadline)
{
    while (pthread_mutex_trylock(mutex) != 0) {
        if (clock_now() >= deadline)
            return false;
        clock_sleep(50 * MICROSECOND);
    }
    return true;
}
