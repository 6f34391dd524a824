/* Requests that tenants take a while to carry out: evict, pause, park and move. */
#pragma once

#include "daemon/who.h"

#include <jansson.h>

enum errand_kind {
    ERRAND_EVICT,
    ERRAND_PAUSE,
    ERRAND_PARK,
    ERRAND_MOVE,
};

struct errand {
    enum errand_kind kind;
    struct who *who; /* those that are not done yet; a failure is put in its error */
    unsigned to;
    json_t *results; /* the reply's "tenants"; the caller frees it */
};

enum errand_state {
    ERRAND_UNDER_WAY,
    ERRAND_DONE,
    ERRAND_FAILED,
};

/* One that fails here has changed nothing. */
enum errand_state errand_begin(struct errand *errand, enum errand_kind kind, struct who *who,
                               const json_t *fields);

enum errand_event {
    ERRAND_EVICTED,
    ERRAND_MOVED,
    ERRAND_LEFT,
};

struct errand_news {
    enum errand_event event;
    const struct tenant *tenant;
    uint64_t moved;
    const char *error;
};

enum errand_state errand_note(struct errand *errand, const struct errand_news *news);

/* For one that is under way: the moves that have not ended turn back, if they still can. */
void errand_call_off(const struct errand *errand);
