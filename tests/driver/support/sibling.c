#include "sibling.h"

#include "gpu.h"
#include "self.h"

#include <linux/capability.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct iovec shared;
static int channel = STDIN_FILENO;
static pid_t sibling;

/* Code lies elsewhere in the other process, so a step travels as its distance from this. */
#define ORIGIN ((intptr_t)sibling_run)

static void send_word(intptr_t word)
{
    struct iovec parts[] = {{&word, sizeof(word)}, shared};
    REQUIRE(sendmsg(channel, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL) >
            0);
}

static bool receive_word(intptr_t *word)
{
    struct iovec parts[] = {{word, sizeof(*word)}, shared};
    return recvmsg(channel, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0) > 0;
}

static void give_up_tracing(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    REQUIRE(syscall(SYS_capget, &header, sets) == 0);
    sets[0].effective &= ~CAP_TO_MASK(CAP_SYS_PTRACE);
    sets[0].permitted &= ~CAP_TO_MASK(CAP_SYS_PTRACE);
    REQUIRE(syscall(SYS_capset, &header, sets) == 0);
    REQUIRE(prctl(PR_SET_DUMPABLE, 0) == 0);
}

void sibling_init(int argc, void *state, size_t size)
{
    shared = (struct iovec){state, size};
    give_up_tracing();
    if (argc == 1)
        return;
    check_case("in the sibling");
    MUST(gpu_open(0));
    for (intptr_t distance; receive_word(&distance);) {
        int before = check_failures();
        ((void (*)(void))(ORIGIN + distance))();
        send_word(check_failures() - before);
    }
    check_finish();
}

void sibling_start(void)
{
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    char *argv[] = {"/proc/self/exe", "sibling", NULL};
    REQUIRE(posix_spawn(&sibling, argv[0], &actions, NULL, argv, environ) == 0);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    channel = ends[0];
}

void sibling_run(const char *file, int line, const char *name, void (*step)(void))
{
    intptr_t failures;
    check_enter(name);
    send_word((intptr_t)step - ORIGIN);
    if (!receive_word(&failures))
        check_fail(file, line, name);
    check_equal(file, line, name, (uint64_t)failures, 0);
}

void sibling_end(void)
{
    close(channel);
    EQUAL(self_reap(sibling), 0);
}

void sibling_kill(void)
{
    kill(sibling, SIGKILL);
    EQUAL(self_reap(sibling), -1);
    close(channel);
}
