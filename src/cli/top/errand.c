#include "cli/top/errand.h"

#include "cli/cli.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHUNK (64 * KIB)

/* The terminal, its signals and their handlers are the parent's alone. */
static void leave_terminal(int fd)
{
    setsid();
    for (int standard = STDIN_FILENO; standard <= STDERR_FILENO; standard++)
        dup2(fd, standard);
    close(fd);
    for (int number = 1; number <= SIGSYS; number++)
        signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

bool errand_start(struct errand *errand, void (*work)(void *input), void *input)
{
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    fflush(stdout);
    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        leave_terminal(ends[1]);
        work(input);
        fflush(stdout);
        _exit(CLI_DONE);
    }
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return false;
    }
    *errand = (struct errand){.pid = pid, .fd = ends[0]};
    return true;
}

char *errand_read_line(struct errand *errand)
{
    while (errand->pid) {
        char *end = errand->length ? memchr(errand->heard, '\n', errand->length) : NULL;
        if (end) {
            size_t length = (size_t)(end - errand->heard);
            char *line = cli_allocated(strndup(errand->heard, length));
            errand->length -= length + 1;
            memmove(errand->heard, end + 1, errand->length);
            return line;
        }
        errand->heard = cli_allocated(realloc(errand->heard, errand->length + CHUNK));
        ssize_t got = recv(errand->fd, errand->heard + errand->length, CHUNK, MSG_DONTWAIT);
        if (got <= 0) {
            if (got == 0 || errno != EAGAIN)
                errand_leave(errand);
            break;
        }
        errand->length += (size_t)got;
    }
    return NULL;
}

const char *errand_error(const char *line)
{
    static const char prefix[] = "cotenant: ";
    return strncmp(line, prefix, strlen(prefix)) == 0 ? line + strlen(prefix) : NULL;
}

void errand_leave(struct errand *errand)
{
    if (!errand->pid)
        return;
    /* Younger children hold copies of the descriptor. */
    shutdown(errand->fd, SHUT_RDWR);
    close(errand->fd);
    free(errand->heard);
    *errand = (struct errand){0};
}
