#include "check.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A sticky error fails every later call, which teaches nothing more. */
#define MOST_FAILURES 40
#define EXIT_SKIP 77

static atomic_int failures;
static _Atomic(const char *) last_call = "";
static char current_case[128] = "-";

static void say_where(int number)
{
    const char *parts[] = {"ended in case ", current_case, ", in or after ", last_call, "\n"};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (write(STDERR_FILENO, parts[i], strlen(parts[i])) < 0)
            break;
    }
    signal(number, SIG_DFL);
    raise(number);
}

__attribute__((constructor)) static void start(void)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    signal(SIGTERM, say_where);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    signal(SIGSEGV, say_where);
#endif
}

void check_enter(const char *call)
{
    atomic_store_explicit(&last_call, call, memory_order_relaxed);
}

bool check_equal(const char *file, int line, const char *what, uint64_t actual, uint64_t expected)
{
    if (actual == expected)
        return true;
    fprintf(stderr, "%s:%d: [%s] %s: expected %" PRIu64 ", got %" PRIu64 "\n", basename(file), line,
            current_case, what, expected, actual);
    if (++failures >= MOST_FAILURES)
        check_finish();
    return false;
}

bool check_status(const char *file, int line, const char *call, CUresult expected, CUresult actual)
{
    return check_equal(file, line, call, actual, expected);
}

void check_fail(const char *file, int line, const char *what)
{
    check_equal(file, line, what, false, true);
    check_finish();
}

void check_case(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(current_case, sizeof(current_case), format, arguments);
    va_end(arguments);
}

bool check_failed(void)
{
    return failures > 0;
}

int check_failures(void)
{
    return failures;
}

void check_finish(void)
{
    exit(failures ? EXIT_FAILURE : EXIT_SUCCESS);
}

void check_skip(const char *reason)
{
    printf("%s\n", reason);
    exit(failures ? EXIT_FAILURE : EXIT_SKIP);
}
