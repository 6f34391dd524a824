#include "crash.h"

#include "../support/check.h"

#include <execinfo.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define MOST_FRAMES 64

static _Thread_local const char *own_call = "no step (not an actor, or not yet begun)";

void crash_enter(const char *call)
{
    own_call = call;
    check_enter(call);
}

static void report(int number)
{
    const char *parts[] = {"this thread crashed in or after ", own_call, "\n"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (write(STDERR_FILENO, parts[i], strlen(parts[i])) < 0)
            break;
    void *frames[MOST_FRAMES];
    backtrace_symbols_fd(frames, backtrace(frames, MOST_FRAMES), STDERR_FILENO);
    raise(number);
}

void crash_watch(void)
{
    /* The first backtrace loads the unwinder, which a handler must not do. */
    backtrace(&(void *){NULL}, 1);
    struct sigaction action = {.sa_handler = report, .sa_flags = (int)SA_RESETHAND};
    sigaction(SIGABRT, &action, NULL);
    /* A sanitizer's own report says more. */
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGBUS, &action, NULL);
#endif
}
