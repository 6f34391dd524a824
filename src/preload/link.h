/* The tenant's socket to the daemon. Each connection has a thread that reads it. */
#pragma once

#include "common/wire.h"

#define LINK_ERROR_SIZE 256

/*
 * Connects and shakes hands, starting a daemon if `may_start`. On failure, `error` says why.
 * Only one thread at a time opens, and only while no connection is in use.
 */
bool link_open(const struct wire_hello *hello, bool may_start, struct wire_welcome *welcome,
               char error[LINK_ERROR_SIZE]);

/* Gets each message, and NULL when the connection ends. `connection` tells stale ones apart. */
typedef void link_listener(unsigned connection, const struct wire_message *message);

/* Starts reading the connection that was just opened. The caller serialises the rest. */
bool link_listen(link_listener *listener, unsigned connection);

enum link_result {
    LINK_SENT,
    LINK_FULL, /* the daemon is not reading: report again later */
    LINK_LOST,
};

/* Never waits. */
enum link_result link_report(const struct wire_report *report, int gpu_count);

void link_close(void);

/* In the child of a fork: lets go of the parent's connection without ending it. */
void link_abandon(void);

/* On a connection of its own, from any thread of any process. Starts no daemon. */
bool link_query(const struct wire_query *query, struct wire_sight *sight, uint64_t deadline);

/* The same, but it starts a daemon if need be. On failure, `error` says why. */
bool link_place(const struct wire_place *place, struct wire_placed *placed,
                char error[LINK_ERROR_SIZE]);

/* Likewise. The first to ask a daemon waits for about as long as cuInit takes. */
bool link_rank(struct wire_ranking *ranking);
