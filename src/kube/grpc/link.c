#include "kube/grpc/link.h"

#include <event2/buffer.h>
#include <event2/event.h>

/* Past this the frames stay in the session, which ends a peer that asks but never reads. */
#define MOST_UNSENT (64 * KIB)

static bool receive(struct grpc_link *link)
{
    uint8_t bytes[4096];
    for (size_t size; (size = bufferevent_read(link->socket, bytes, sizeof(bytes))) > 0;)
        if (nghttp2_session_mem_recv(link->session, bytes, size) < 0)
            return false;
    return true;
}

/* Returns whether the connection has any more use. */
static bool transmit(struct grpc_link *link)
{
    struct evbuffer *out = bufferevent_get_output(link->socket);
    while (evbuffer_get_length(out) < MOST_UNSENT) {
        const uint8_t *bytes;
        ssize_t size = nghttp2_session_mem_send(link->session, &bytes);
        if (size == 0)
            break;
        if (size < 0 || evbuffer_add(out, bytes, (size_t)size) != 0)
            return false;
    }
    return evbuffer_get_length(out) || nghttp2_session_want_read(link->session) ||
           nghttp2_session_want_write(link->session);
}

static void on_ready(struct bufferevent *socket, void *argument)
{
    (void)socket;
    struct grpc_link *link = argument;
    if (!receive(link) || !transmit(link))
        link->ended(link->owner);
}

static void on_trouble(struct bufferevent *socket, short what, void *argument)
{
    (void)socket;
    (void)what;
    struct grpc_link *link = argument;
    link->ended(link->owner);
}

bool grpc_link_start(struct grpc_link *link)
{
    bufferevent_setcb(link->socket, on_ready, on_ready, on_trouble, link);
    return bufferevent_enable(link->socket, EV_READ | EV_WRITE) == 0 && transmit(link);
}

void grpc_link_wake(struct grpc_link *link)
{
    bufferevent_trigger(link->socket, EV_WRITE,
                        BEV_TRIG_IGNORE_WATERMARKS | BEV_TRIG_DEFER_CALLBACKS);
}

void grpc_link_close(struct grpc_link *link)
{
    nghttp2_session_del(link->session);
    if (link->socket)
        bufferevent_free(link->socket);
    *link = (struct grpc_link){0};
}
