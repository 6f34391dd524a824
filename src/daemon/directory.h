/*
 * The directory of users, which may be across the network, slow or down. A child process asks it,
 * and the answers are remembered. A look-up that fails leaves the last answer standing.
 */
#pragma once

#include "common/base.h"

#include <sys/types.h>

/* After each look-up. `name` is NULL if it failed. */
typedef void directory_listener(const char *name);

/* Before directory_start only. Does the look-ups asked for, and leaves those that are late. */
void directory_await(uint64_t deadline);

/* From now on the event loop does the look-ups. */
bool directory_start(directory_listener *listener);

/* Has the name looked up, even if it is known. */
void directory_ask_name(const char *name);
/* Whether a look-up of that name, or with NULL of any name, is still to end. */
bool directory_owes_name(const char *name);
/* Whether the last look-up of that name found nobody. */
bool directory_missed_name(const char *name);
/* False if the name has never been found, either as it is or in lower case. */
bool directory_uid_of(const char *name, uid_t *uid);

/* NULL while it is not known: then it is looked up, unless that has failed of late. */
const char *directory_name_of(uid_t uid);
/* The same look-up. Returns when it was asked for, or NEVER if none is to be waited for. */
uint64_t directory_ask_uid(uid_t uid);

/* How long to rest after a failure, given the rest before it, or zero. */
static inline uint64_t directory_next_rest(uint64_t rest)
{
    return rest ? min_u64(2 * rest, 60 * SECOND) : SECOND;
}
