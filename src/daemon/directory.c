#include "daemon/directory.h"

#include "daemon/daemon.h"

#include <ctype.h>
#include <limits.h>
#include <poll.h>
#include <pwd.h>
#include <search.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define LONGEST_LOOK_UP_SECONDS 30
#define MOST_DESCRIPTORS 16384
#define CHILD_SOCKET (STDERR_FILENO + 1)

/* A question gives the name or the uid, and its answer adds the other. */
struct user {
    bool by_name, found;
    uid_t uid;
    char name[LOGIN_NAME_MAX];
};

struct record {
    struct user user; /* first, since it is the key */
    TAILQ_ENTRY(record) link;
    bool owed; /* it is in the queue, or is `current` */
    bool missed;
    uint64_t asked_at, rest, rests_until;
};

static void *records;
static TAILQ_HEAD(, record) queue = TAILQ_HEAD_INITIALIZER(queue);
static struct record *current; /* the one that the child is looking up */
static size_t names_owed;

static pid_t child;
static int child_socket = -1;
static struct event *step;
static directory_listener *tell;

static struct user named(const char *name)
{
    struct user user = {.by_name = true};
    snprintf(user.name, sizeof(user.name), "%s", name);
    return user;
}

static struct user in_lower_case(struct user user)
{
    for (char *letter = user.name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return user;
}

static void look_up(struct user *user)
{
    const struct passwd *entry = user->by_name ? getpwnam(user->name) : getpwuid(user->uid);
    struct user lower = in_lower_case(*user);
    if (!entry && user->by_name && strcmp(lower.name, user->name) != 0)
        entry = getpwnam(lower.name);
    user->found = entry != NULL;
    if (entry && user->by_name)
        user->uid = entry->pw_uid;
    else if (entry)
        snprintf(user->name, sizeof(user->name), "%s", entry->pw_name);
}

static _Noreturn void be_child(int socket)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* The daemon's sockets and its lock must end when it closes them. */
    dup2(socket, CHILD_SOCKET);
    if (close_range(CHILD_SOCKET + 1, UINT_MAX, 0) != 0)
        for (int fd = CHILD_SOCKET + 1; fd < MOST_DESCRIPTORS; fd++)
            close(fd);
    signal(SIGHUP, SIG_IGN);
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    signal(SIGALRM, SIG_DFL);
    for (struct user user; recv(CHILD_SOCKET, &user, sizeof(user), 0) == sizeof(user);) {
        alarm(LONGEST_LOOK_UP_SECONDS);
        look_up(&user);
        alarm(0);
        send(CHILD_SOCKET, &user, sizeof(user), MSG_NOSIGNAL);
    }
    _exit(0);
}

static bool start_child(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    child = fork();
    if (child == 0) {
        close(ends[0]);
        be_child(ends[1]);
    }
    close(ends[1]);
    if (child < 0)
        close(ends[0]);
    else
        child_socket = ends[0];
    return child > 0;
}

static void reap(evutil_socket_t fd, short what, void *pid)
{
    (void)fd, (void)what;
    if (waitpid((pid_t)(intptr_t)pid, NULL, WNOHANG) == 0)
        event_base_once(daemon_events, -1, EV_TIMEOUT, reap, pid, &(struct timeval){.tv_sec = 1});
}

static void end_child(void)
{
    if (child_socket < 0)
        return;
    kill(child, SIGKILL);
    close(child_socket);
    child_socket = -1;
    if (step)
        reap(-1, 0, (void *)(intptr_t)child); /* NOLINT(performance-no-int-to-ptr) */
    else
        waitpid(child, NULL, 0);
}

static int compare(const void *first, const void *second)
{
    const struct user *one = first, *other = second;
    if (one->by_name != other->by_name)
        return one->by_name - other->by_name;
    return one->by_name ? strcmp(one->name, other->name)
                        : (one->uid > other->uid) - (one->uid < other->uid);
}

static struct record *find(struct user key)
{
    struct record **place = tfind(&key, &records, compare);
    return place ? *place : NULL;
}

/* NULL if memory is short. */
static struct record *find_or_add(struct user key)
{
    struct record *record = find(key);
    if (record || !(record = calloc(1, sizeof(*record))))
        return record;
    record->user = key;
    if (tsearch(record, &records, compare))
        return record;
    free(record);
    return NULL;
}

/* A job's uid may be found before the name that its user's section has. */
static void note_name(const struct user *user)
{
    struct record *record = find_or_add(in_lower_case(named(user->name)));
    if (record && !record->user.found) {
        record->user.found = true;
        record->user.uid = user->uid;
    }
}

/* `answer` is NULL if there is none. */
static void conclude(const struct user *answer)
{
    struct record *record = current;
    current = NULL;
    record->owed = false;
    names_owed -= record->user.by_name;
    record->missed = !answer || !answer->found;
    if (record->missed) {
        record->rest = directory_next_rest(record->rest);
        record->rests_until = clock_now() + record->rest;
    } else {
        record->user = *answer;
        if (!answer->by_name)
            note_name(answer);
    }
    if (tell)
        tell(record->missed ? NULL : record->user.name);
}

/* False once nothing is left to ask. The child lives only that long. */
static bool send_question(void)
{
    while ((current = TAILQ_FIRST(&queue))) {
        TAILQ_REMOVE(&queue, current, link);
        if ((child_socket >= 0 || start_child()) &&
            send(child_socket, &current->user, sizeof(current->user), MSG_NOSIGNAL) > 0)
            return true;
        end_child();
        conclude(NULL);
    }
    end_child();
    return false;
}

/* Once the socket is readable. */
static void take_answer(void)
{
    struct user answer;
    bool answered = recv(child_socket, &answer, sizeof(answer), MSG_DONTWAIT) == sizeof(answer);
    if (!answered)
        end_child();
    conclude(answered ? &answer : NULL);
}

void directory_await(uint64_t deadline)
{
    while (send_question()) {
        struct pollfd socket = {.fd = child_socket, .events = POLLIN};
        if (poll(&socket, 1, (int)(less_u64(deadline, clock_now()) / MILLISECOND)) <= 0) {
            /* A daemon that detaches would close the socket, so the loop asks anew. */
            end_child();
            TAILQ_INSERT_HEAD(&queue, current, link);
            current = NULL;
            return;
        }
        take_answer();
    }
}

static void advance(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)unused;
    if (what & EV_READ)
        take_answer();
    while (!current && send_question()) {
        if (event_base_once(daemon_events, child_socket, EV_READ, advance, NULL, NULL) == 0)
            return;
        end_child();
        conclude(NULL);
    }
}

bool directory_start(directory_listener *listener)
{
    tell = listener;
    step = evtimer_new(daemon_events, advance, NULL);
    if (step)
        event_active(step, EV_TIMEOUT, 0);
    return step != NULL;
}

static void ask(struct record *record)
{
    if (!record || record->owed)
        return;
    record->owed = true;
    record->asked_at = clock_now();
    names_owed += record->user.by_name;
    /* A job waits for its uid, and a file may have thousands of names. */
    if (record->user.by_name)
        TAILQ_INSERT_TAIL(&queue, record, link);
    else
        TAILQ_INSERT_HEAD(&queue, record, link);
    /* Not at once, so that the listener never runs inside whoever asks. */
    if (step)
        event_active(step, EV_TIMEOUT, 0);
}

void directory_ask_name(const char *name)
{
    ask(find_or_add(named(name)));
}

bool directory_owes_name(const char *name)
{
    if (!name)
        return names_owed > 0;
    const struct record *record = find(named(name));
    return record && record->owed;
}

bool directory_missed_name(const char *name)
{
    const struct record *record = find(named(name));
    return record && record->missed;
}

bool directory_uid_of(const char *name, uid_t *uid)
{
    const struct record *record = find(named(name));
    if (!record || !record->user.found)
        record = find(in_lower_case(named(name)));
    if (!record || !record->user.found)
        return false;
    *uid = record->user.uid;
    return true;
}

static const struct record *ask_if_unknown(uid_t uid)
{
    struct record *record = find_or_add((struct user){.uid = uid});
    if (record && !record->user.found && clock_now() >= record->rests_until)
        ask(record);
    return record;
}

const char *directory_name_of(uid_t uid)
{
    const struct record *record = ask_if_unknown(uid);
    return record && record->user.found ? record->user.name : NULL;
}

uint64_t directory_ask_uid(uid_t uid)
{
    const struct record *record = ask_if_unknown(uid);
    return record && record->owed ? record->asked_at : NEVER;
}
