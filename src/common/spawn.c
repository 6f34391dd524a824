#include "common/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define STACK_BYTES (64 * KIB)
#define KERNEL_SIGSET_BYTES sizeof(uint64_t)

/*
 * The children borrow the memory and the thread-local storage of the calling thread, which sleeps
 * meanwhile. So they make bare system calls, past anything that wraps libc or instruments code.
 */
#define BORROWS_MEMORY __attribute__((no_sanitize("address", "thread", "undefined")))

/* clone(2) by the name that sanitizers do not take for a fork. */
int __clone(int (*function)(void *), void *stack, int flags, void *argument, ...);

struct launch {
    char *const *argv;
    char *const *environment;
    int error_fd;
    char *stacks;
    int error; /* written by the children */
};

BORROWS_MEMORY static bool redirect(int error_fd)
{
    if (syscall(SYS_dup3, error_fd, STDERR_FILENO, 0) < 0)
        return false;
    /* Each open takes the lowest free descriptor. */
    syscall(SYS_close, STDIN_FILENO);
    syscall(SYS_close, STDOUT_FILENO);
    return syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDONLY) == STDIN_FILENO &&
           syscall(SYS_openat, AT_FDCWD, "/dev/null", O_WRONLY) == STDOUT_FILENO;
}

BORROWS_MEMORY static int become_program(void *argument)
{
    /* Both the kernel's default action and its empty set of signals. */
    static const uint64_t zeros[8];
    struct launch *launch = argument;
    for (int number = 1; number < NSIG; number++)
        syscall(SYS_rt_sigaction, number, zeros, NULL, KERNEL_SIGSET_BYTES);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, zeros, NULL, KERNEL_SIGSET_BYTES);

    if (redirect(launch->error_fd))
        syscall(SYS_execve, launch->argv[0], launch->argv, launch->environment);
    launch->error = errno;
    return 1;
}

/* An exec makes any child signal its parent at its end. So this one only starts another. */
BORROWS_MEMORY static int go_between(void *argument)
{
    struct launch *launch = argument;
    /* From here on, a Ctrl-C that is meant for the caller misses the program. */
    syscall(SYS_setsid);
    int pid = __clone(become_program, launch->stacks + STACK_BYTES, CLONE_VM | CLONE_VFORK, launch);
    if (pid < 0)
        launch->error = errno;
    else if (launch->error)
        syscall(SYS_wait4, pid, NULL, __WALL, NULL);
    return 0;
}

bool spawn_detached(char *const argv[], char *const environment[], int error_fd)
{
    struct launch launch = {.argv = argv, .environment = environment, .error_fd = error_fd};
    launch.stacks = mmap(NULL, 2 * STACK_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (launch.stacks == MAP_FAILED)
        return false;

    /* No handler may run in a child, not even those that libc keeps sigprocmask from blocking. */
    uint64_t all = UINT64_MAX;
    uint64_t mask;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &mask, KERNEL_SIGSET_BYTES);
    /* With no exit signal in the flags, the program's own wait() does not see the child either. */
    int pid = __clone(go_between, launch.stacks + 2 * STACK_BYTES, CLONE_VM | CLONE_VFORK, &launch);
    if (pid < 0)
        launch.error = errno;
    else
        syscall(SYS_wait4, pid, NULL, __WALL, NULL);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, KERNEL_SIGSET_BYTES);

    munmap(launch.stacks, 2 * STACK_BYTES);
    errno = launch.error;
    return !launch.error;
}
