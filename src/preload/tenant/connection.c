#include "preload/tenant/connection.h"

#include "common/clock.h"
#include "preload/thread.h"
#include "protocol/runtime.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define SEARCH_PAUSE (200 * MILLISECOND)
#define RESEND_TIME (10 * MILLISECOND)

/* After so many welcomes with nothing behind them, the tenant stays alone for long enough to wake.
 */
#define MOST_EMPTY_WELCOMES 3
#define SHUNNING_TIME (10 * SECOND)

struct connection {
    struct reader reader;
    unsigned number;
    atomic_uint threads; /* the last to let go closes it, so that its number cannot pass on */
};

static const struct connection_owner *owner;
static struct descriptor socket_in_use;
static atomic_uint empty_welcomes; /* those that were needed, since the last other message */

/* A leaf lock. */
static struct {
    pthread_mutex_t lock;
    struct thread_condition for_writer, for_flushers;
    bool open;
    size_t size;
    uint8_t bytes[8 * WIRE_MAX_MESSAGE];
    uint64_t reports;
    _Atomic uint64_t tried; /* so many of them were sent, or met a full or a lost socket */
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER};

static __thread uint64_t last_own_report __attribute__((tls_model("initial-exec")));

bool connection_report(const struct wire_report *report)
{
    thread_lock(&queue.lock);
    while (queue.size + WIRE_MAX_MESSAGE > sizeof(queue.bytes) && queue.tried < queue.reports)
        thread_wait(&queue.for_flushers, &queue.lock, NEVER);
    bool fits = queue.size + WIRE_MAX_MESSAGE <= sizeof(queue.bytes);
    if (fits && queue.open) {
        queue.size += wire_encode(queue.bytes + queue.size, WIRE_REPORT, report, sizeof(*report));
        last_own_report = ++queue.reports;
        thread_wake(&queue.for_writer);
    }
    thread_unlock(&queue.lock);
    return fits;
}

void connection_flush(void)
{
    if (queue.tried >= last_own_report)
        return;
    thread_lock(&queue.lock);
    while (queue.tried < last_own_report)
        thread_wait(&queue.for_flushers, &queue.lock, NEVER);
    thread_unlock(&queue.lock);
}

void connection_close(void)
{
    thread_lock(&queue.lock);
    queue.open = false;
    thread_wake(&queue.for_writer);
    thread_unlock(&queue.lock);
}

void connection_abandon(void)
{
    queue.tried = UINT64_MAX;
    descriptor_close(&socket_in_use);
}

/* Returns when the connection is closed or lost. */
static void write_reports(const struct descriptor *socket)
{
    thread_lock(&queue.lock);
    for (;;) {
        ssize_t sent = queue.size == 0 ? 0
                                       : send(descriptor_number(socket), queue.bytes, queue.size,
                                              MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent > 0)
            memmove(queue.bytes, queue.bytes + sent, queue.size -= (size_t)sent);
        else if (sent < 0 && errno != EAGAIN && errno != EINTR && errno != ENOBUFS)
            queue.open = false;
        queue.tried = queue.reports;
        thread_wake(&queue.for_flushers);
        if (!queue.open)
            break;
        thread_wait(&queue.for_writer, &queue.lock, queue.size ? clock_now() + RESEND_TIME : NEVER);
    }
    queue.size = 0;
    thread_unlock(&queue.lock);
}

static void let_go(struct connection *connection)
{
    if (--connection->threads > 0)
        return;
    descriptor_close(&connection->reader.socket);
    reader_close_descriptors(&connection->reader);
    free(connection);
}

/* One read can give the descriptors of the message after the one that is decoded next. */
static bool brings_descriptors(const struct wire_message *message)
{
    return message->type == WIRE_COMPUTE &&
           (message->as.compute.has_own_beacon || message->as.compute.neighbour_count > 0);
}

static void *read_messages(void *argument)
{
    struct connection *connection = argument;
    struct wire_message message;
    while (reader_receive(&connection->reader, &message, NEVER)) {
        empty_welcomes = 0;
        owner->received(connection->number, &message, &connection->reader);
        if (brings_descriptors(&message))
            reader_close_descriptors(&connection->reader);
    }
    owner->received(connection->number, NULL, NULL);
    let_go(connection);
    return NULL;
}

/* Returns when the connection has ended: NULL, or why it could not be used. */
static const char *serve(struct connection *connection, const struct wire_welcome *welcome)
{
    thread_lock(&queue.lock);
    queue.open = true;
    thread_unlock(&queue.lock);
    connection->number = owner->opened(welcome);
    connection->threads++;
    bool reading = thread_start("cotenant-read", read_messages, connection, NULL);
    if (!reading) {
        connection->threads--;
        connection_close();
    }
    write_reports(&connection->reader.socket);
    owner->received(connection->number, NULL, NULL);
    shutdown(descriptor_number(&connection->reader.socket), SHUT_RDWR);
    return reading ? NULL : "cannot start a thread";
}

static const char hung_up[] = "the daemon hangs up";

/* Returns NULL, or why not. A daemon that is stopped finds the hello when it continues. */
static const char *shake_hands(struct reader *reader, const struct wire_hello *hello,
                               struct wire_message *answer)
{
    size_t size = wire_encode(reader->bytes, WIRE_HELLO, hello, sizeof(*hello));
    /* If this fails, a refusal may be there to read anyway. */
    send(descriptor_number(&reader->socket), reader->bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
    for (uint64_t deadline;
         !reader_receive(reader, answer, deadline = clock_now() + CONNECTION_PATIENCE);) {
        if (clock_now() < deadline)
            return hung_up;
        owner->missed("the daemon does not answer; is it stopped?");
    }
    if (answer->type == WIRE_REFUSED)
        return answer->as.refused.reason;
    if (answer->version > WIRE_VERSION)
        return "the daemon speaks a newer protocol: upgrade libcotenant.so";
    if (answer->version < WIRE_VERSION || answer->type != WIRE_WELCOME)
        return "the daemon speaks an older protocol: upgrade cotenantd and restart it";
    return NULL;
}

/* Returns NULL once a connection has come and gone, or why there was none. */
static const char *connect_and_serve(const struct wire_hello *hello, bool may_start)
{
    static struct runtime runtime;
    static struct wire_message answer;
    /* The folder is chosen once: a tenant outlives its daemon, and must find the next there. */
    if (!runtime.dir[0] && !runtime_locate(&runtime, RUNTIME_TENANT))
        return runtime.error;
    struct connection *connection = calloc(1, sizeof(*connection));
    if (!connection)
        return "out of host memory";
    connection->threads = 1;
    connection->reader.socket = socket_in_use =
        descriptor_adopt(may_start ? runtime_connect_or_start(&runtime, RUNTIME_TENANT)
                                   : runtime_connect(&runtime, RUNTIME_TENANT));
    const char *why =
        socket_in_use.open ? shake_hands(&connection->reader, hello, &answer) : runtime.error;
    if (!why) {
        empty_welcomes += may_start;
        why = serve(connection, &answer.as.welcome);
    }
    let_go(connection);
    return why; // NOLINT(clang-analyzer-unix.Malloc): the last thread to let go frees it
}

static void *run(void *unused)
{
    descriptor_leave_table();
    for (;;) {
        struct wire_hello hello;
        uint64_t began = clock_now();
        bool needed = owner->prepare(&hello);
        const char *why = connect_and_serve(&hello, needed);
        /* A daemon that is being killed still takes connections for a moment. */
        for (uint64_t again = 10 * MILLISECOND; why == hung_up && again < SECOND; again *= 2) {
            clock_sleep(again);
            why = connect_and_serve(&hello, needed);
        }
        if (why && needed) {
            owner->missed(why);
        } else if (needed && empty_welcomes >= MOST_EMPTY_WELCOMES) {
            owner->missed("the daemon welcomes this program, but never answers it");
            clock_sleep(SHUNNING_TIME);
        }
        clock_sleep(less_u64(began + SEARCH_PAUSE, clock_now()));
    }
    return unused;
}

bool connection_start(const struct connection_owner *its_owner)
{
    owner = its_owner;
    return thread_start("cotenant-write", run, NULL, NULL);
}
