#include "preload/link.h"

#include "common/clock.h"
#include "common/runtime.h"
#include "preload/descriptor.h"
#include "preload/thread.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define WELCOME_TIME (10 * SECOND)
#define RANKING_TIME (30 * SECOND)

struct reader {
    struct descriptor socket;
    link_listener *listener;
    unsigned connection;
    size_t filled;
    uint8_t bytes[WIRE_MAX_MESSAGE];
};

static struct runtime runtime;
static struct descriptor socket_in_use;
static struct reader *opened; /* between link_open and link_listen */

/* What the socket has not taken of the last message. */
static uint8_t unsent[WIRE_MAX_MESSAGE];
static size_t unsent_size;

static enum link_result flush(void)
{
    while (unsent_size > 0) {
        ssize_t sent = send(descriptor_number(&socket_in_use), unsent, unsent_size,
                            MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0)
            return errno == EAGAIN || errno == EINTR || errno == ENOBUFS ? LINK_FULL : LINK_LOST;
        unsent_size -= (size_t)sent;
        memmove(unsent, unsent + sent, unsent_size);
    }
    return LINK_SENT;
}

static enum link_result send_message(enum wire_type type, const void *payload, size_t size)
{
    enum link_result result = flush();
    if (result != LINK_SENT)
        return result;
    unsent_size = wire_encode(unsent, type, payload, size);
    return flush();
}

/*
 * The endless wait is a read, which stays with the socket if the program closes its number. A poll
 * would go on to watch whatever the program opens there.
 */
static void await_bytes(int socket, uint64_t deadline)
{
    char byte;
    if (deadline == NEVER)
        recv(socket, &byte, 1, MSG_PEEK);
    else
        poll(&(struct pollfd){socket, POLLIN, 0}, 1,
             (int)(less_u64(deadline, clock_now()) / MILLISECOND));
}

static bool receive(struct reader *reader, struct wire_message *message, uint64_t deadline)
{
    for (;;) {
        ptrdiff_t length = wire_decode(reader->bytes, reader->filled, message);
        if (length > 0) {
            reader->filled -= (size_t)length;
            memmove(reader->bytes, reader->bytes + length, reader->filled);
            return true;
        }
        if (length < 0 || clock_now() >= deadline)
            return false;
        await_bytes(descriptor_number(&reader->socket), deadline);
        ssize_t got = recv(descriptor_number(&reader->socket), reader->bytes + reader->filled,
                           sizeof(reader->bytes) - reader->filled, MSG_DONTWAIT);
        if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
            return false;
        reader->filled += got > 0 ? (size_t)got : 0;
    }
}

/* Returns NULL, or why not. */
static const char *shake_hands(struct reader *reader, const struct wire_hello *hello,
                               struct wire_message *answer, uint64_t deadline)
{
    unsent_size = 0;
    send_message(WIRE_HELLO, hello, sizeof(*hello)); /* a refusal may be there to read anyway */
    if (!receive(reader, answer, deadline))
        return "the daemon does not answer";
    if (answer->type == WIRE_REFUSED)
        return answer->as.refused.reason;
    if (answer->version > WIRE_VERSION)
        return "the daemon speaks a newer protocol: upgrade libcotenant.so";
    if (answer->version < WIRE_VERSION || answer->type != WIRE_WELCOME)
        return "the daemon speaks an older protocol: upgrade cotenantd and restart it";
    return NULL;
}

static const char *connect_reader(struct reader *reader, bool may_start)
{
    /* The folder is chosen once: a tenant outlives its daemon, and must find the next there. */
    if (!runtime.dir[0] && !runtime_locate(&runtime, RUNTIME_TENANT))
        return runtime.error;
    int number = may_start ? runtime_connect_or_start(&runtime, RUNTIME_TENANT)
                           : runtime_connect(&runtime, RUNTIME_TENANT);
    reader->socket = socket_in_use = descriptor_adopt(number);
    return reader->socket.open ? NULL : runtime.error;
}

/* Returns NULL, or why not. Sets `hung_up` if the daemon went away during the handshake. */
static const char *try_open(const struct wire_hello *hello, bool may_start,
                            struct wire_message *answer, bool *hung_up)
{
    struct reader *reader = calloc(1, sizeof(*reader));
    const char *why = reader ? connect_reader(reader, may_start) : "out of host memory";
    uint64_t deadline = clock_now() + WELCOME_TIME;
    *hung_up = false;
    if (!why && (why = shake_hands(reader, hello, answer, deadline)))
        *hung_up = answer->type == 0 && clock_now() < deadline;
    if (why) {
        descriptor_close(&socket_in_use);
        free(reader);
    } else {
        opened = reader;
    }
    return why;
}

bool link_open(const struct wire_hello *hello, bool may_start, struct wire_welcome *welcome,
               char error[LINK_ERROR_SIZE])
{
    struct wire_message answer = {0};
    bool hung_up;
    const char *why = try_open(hello, may_start, &answer, &hung_up);
    /* A daemon that is being killed still takes connections for a moment. */
    for (uint64_t pause = 10 * MILLISECOND; hung_up && pause < SECOND; pause *= 2) {
        clock_sleep(pause);
        why = try_open(hello, may_start, &answer, &hung_up);
    }
    if (why)
        (void)snprintf(error, LINK_ERROR_SIZE, "%s", why);
    else
        *welcome = answer.as.welcome;
    return !why;
}

static void *read_messages(void *argument)
{
    struct reader *reader = argument;
    struct wire_message message;
    while (receive(reader, &message, NEVER))
        reader->listener(reader->connection, &message);
    reader->listener(reader->connection, NULL); /* after this nobody sends on it */
    descriptor_close(&reader->socket);
    free(reader);
    return NULL;
}

bool link_listen(link_listener *listener, unsigned connection)
{
    opened->listener = listener;
    opened->connection = connection;
    bool started = thread_start("cotenant-link", read_messages, opened, NULL);
    if (!started) {
        descriptor_close(&socket_in_use);
        free(opened);
    }
    opened = NULL;
    return started;
}

enum link_result link_report(const struct wire_report *report, int gpu_count)
{
    int saved = errno;
    size_t size = offsetof(struct wire_report, usage) + (size_t)gpu_count * sizeof(*report->usage);
    enum link_result result = send_message(WIRE_REPORT, report, size);
    errno = saved;
    return result;
}

/* Its reader closes it: closed here, the number could be the program's by the next read. */
void link_close(void)
{
    shutdown(descriptor_number(&socket_in_use), SHUT_RDWR);
    socket_in_use.open = false;
}

void link_abandon(void)
{
    descriptor_close(&socket_in_use);
}

/* Too large for the stack of a program's thread. */
struct inquiry {
    struct runtime runtime;
    struct reader reader;
    struct wire_message answer;
};

/* Sends the only message of a connection, and closes it. False if no answer came. */
static bool inquire(struct inquiry *inquiry, int socket, enum wire_type type, const void *payload,
                    size_t size, uint64_t deadline)
{
    struct reader *reader = &inquiry->reader;
    reader->socket = descriptor_adopt(socket);
    reader->filled = 0;
    size = wire_encode(reader->bytes, type, payload, size);
    bool answered = send(descriptor_number(&reader->socket), reader->bytes, size,
                         MSG_DONTWAIT | MSG_NOSIGNAL) == (ssize_t)size &&
                    receive(reader, &inquiry->answer, deadline);
    descriptor_close(&reader->socket);
    return answered;
}

static bool is_answer(const struct inquiry *inquiry, enum wire_type type)
{
    return inquiry->answer.version == WIRE_VERSION && inquiry->answer.type == type;
}

bool link_query(const struct wire_query *query, struct wire_sight *sight, uint64_t deadline)
{
    struct inquiry *inquiry = calloc(1, sizeof(*inquiry));
    bool answered = inquiry && runtime_locate(&inquiry->runtime, RUNTIME_TENANT) &&
                    inquire(inquiry, runtime_connect(&inquiry->runtime, RUNTIME_TENANT), WIRE_QUERY,
                            query, sizeof(*query), deadline) &&
                    is_answer(inquiry, WIRE_SIGHT);
    if (answered)
        *sight = inquiry->answer.as.sight;
    free(inquiry);
    return answered;
}

/* Starts a daemon if need be. Returns NULL, or why there is no such answer. */
static const char *insist(struct inquiry *inquiry, enum wire_type type, const void *payload,
                          size_t size, enum wire_type answer)
{
    if (!runtime_locate(&inquiry->runtime, RUNTIME_TENANT))
        return inquiry->runtime.error;
    /* A daemon that is being killed still takes connections for a moment. */
    for (uint64_t pause = 10 * MILLISECOND; pause < SECOND; pause *= 2) {
        int socket = runtime_connect_or_start(&inquiry->runtime, RUNTIME_TENANT);
        if (socket < 0)
            return inquiry->runtime.error;
        uint64_t deadline = clock_now() + WELCOME_TIME;
        if (inquire(inquiry, socket, type, payload, size, deadline)) {
            if (inquiry->answer.type == WIRE_REFUSED)
                return inquiry->answer.as.refused.reason;
            return is_answer(inquiry, answer) ? NULL : "the daemon speaks another protocol";
        }
        if (clock_now() >= deadline)
            return "the daemon does not answer";
        clock_sleep(pause);
    }
    return "the daemon hangs up, as one of an older version does";
}

bool link_place(const struct wire_place *place, struct wire_placed *placed,
                char error[LINK_ERROR_SIZE])
{
    struct inquiry *inquiry = calloc(1, sizeof(*inquiry));
    const char *why = inquiry ? insist(inquiry, WIRE_PLACE, place, sizeof(*place), WIRE_PLACED)
                              : "out of host memory";
    if (why)
        (void)snprintf(error, LINK_ERROR_SIZE, "%s", why);
    else
        *placed = inquiry->answer.as.placed;
    free(inquiry);
    return !why;
}

bool link_rank(struct wire_ranking *ranking)
{
    struct inquiry *inquiry = calloc(1, sizeof(*inquiry));
    uint64_t deadline = clock_now() + RANKING_TIME;
    *ranking = (struct wire_ranking){0};
    while (inquiry && !insist(inquiry, WIRE_RANK, "", 0, WIRE_RANKING)) {
        *ranking = inquiry->answer.as.ranking;
        if (!ranking->pending || clock_now() >= deadline)
            break;
        clock_sleep(20 * MILLISECOND);
    }
    free(inquiry);
    return ranking->gpu_count > 0;
}
