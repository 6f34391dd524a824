/* What doctor concludes, in the order in which it is shown. */
#pragma once

#include "common/base.h"

#include <jansson.h>

enum finding_level {
    FINDING_OK,
    FINDING_NOTE,
    FINDING_WARNING, /* cotenant works, but worse than it could */
    FINDING_FAULT,   /* it does not work until this is mended */
    FINDING_LEVELS,
};

struct findings {
    json_t *list;   /* of {"topic", "level", "code", "text", "mend"} */
    char topic[32]; /* of those that are added next */
    unsigned counts[FINDING_LEVELS];
};

void findings_begin(struct findings *findings, const char *topic);

/* Scripts depend on the `code`. */
void findings_add(struct findings *findings, enum finding_level level, const char *code,
                  const char *format, ...) __attribute__((format(printf, 4, 5)));

/* Says how to mend the last one. */
void findings_mend(struct findings *findings, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

void findings_display(const struct findings *findings);
