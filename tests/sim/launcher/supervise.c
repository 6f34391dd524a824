#include "supervise.h"

#include "common/clock.h"
#include "common/log.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define DAEMON_GRACE (2 * SECOND)

struct children {
    size_t count;
    pid_t pids[1024];
};

static bool includes(const struct children *children, pid_t pid)
{
    for (size_t i = 0; i < children->count; i++)
        if (children->pids[i] == pid)
            return true;
    return false;
}

/* A pid of 0 asks whether there is any. */
static bool is_child(pid_t pid)
{
    siginfo_t info;
    return waitid(pid ? P_PID : P_ALL, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

static void list_children(struct children *children, const struct children *except)
{
    children->count = 0;
    DIR *proc = is_child(0) ? opendir("/proc") : NULL;
    if (!proc)
        return;
    const struct dirent *entry;
    while (children->count < COUNT_OF(children->pids) && (entry = readdir(proc))) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && is_child(pid) && !(except && includes(except, pid)))
            children->pids[children->count++] = pid;
    }
    closedir(proc);
}

/* As a subreaper we inherit the children of each one that dies, so go on until none is left. */
static void end_descendants(const struct children *inherited)
{
    struct children children;
    do {
        list_children(&children, inherited);
        for (size_t i = 0; i < children.count; i++)
            if (kill(children.pids[i], SIGKILL) != 0)
                children.pids[i--] = children.pids[--children.count];
        for (size_t i = 0; i < children.count; i++)
            waitpid(children.pids[i], NULL, 0);
    } while (children.count);
}

static pid_t find_daemon(const char *runtime_dir)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof(address.sun_path), "%s/control.sock", runtime_dir);
    const int types[] = {SOCK_STREAM, SOCK_SEQPACKET};
    struct ucred peer = {0};
    for (size_t i = 0; i < COUNT_OF(types) && !peer.pid; i++) {
        int fd = socket(AF_UNIX, types[i] | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (fd < 0)
            break;
        socklen_t size = sizeof(peer);
        if (connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
            getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
        close(fd);
    }
    return peer.pid;
}

static void end_daemon(const char *runtime_dir)
{
    pid_t daemon = find_daemon(runtime_dir);
    if (daemon <= 0 || kill(daemon, SIGTERM) != 0)
        return;
    kill(daemon, SIGCONT);
    for (uint64_t deadline = clock_now() + DAEMON_GRACE; clock_now() < deadline;) {
        if (waitpid(daemon, NULL, WNOHANG) == daemon || kill(daemon, 0) != 0)
            return;
        clock_sleep(MILLISECOND);
    }
    kill(daemon, SIGKILL);
}

static _Noreturn void become(char **command, const sigset_t *mask)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(command[0], command);
    int cause = errno;
    log_error("cannot run %s: %s", command[0], strerror(cause));
    _exit(cause == ENOENT ? 127 : 126);
}

static int await(pid_t child, const sigset_t *signals)
{
    for (;;) {
        siginfo_t info;
        int number = sigwaitinfo(signals, &info);
        /* The terminal's signals reach the whole process group by themselves. */
        if (number > 0 && number != SIGCHLD && (info.si_code != SI_KERNEL || number == SIGHUP))
            kill(child, number);
        int status;
        for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;)
            if (ended == child)
                return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
}

int supervise_run(char **command, const char *runtime_dir)
{
    const int awaited[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};
    sigset_t signals, mask;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(awaited); i++)
        sigaddset(&signals, awaited[i]);
    sigprocmask(SIG_BLOCK, &signals, &mask);
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    /* A shell that became this program may have left children, such as a pipe's reader. */
    struct children inherited;
    list_children(&inherited, NULL);

    pid_t child = fork();
    if (child < 0) {
        log_error("cannot start a process: %s", strerror(errno));
        return 1;
    }
    if (child == 0)
        become(command, &mask);
    int status = await(child, &signals);
    end_daemon(runtime_dir);
    end_descendants(&inherited);
    return status;
}
