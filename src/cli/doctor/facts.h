/* Collects what doctor judges. Starts no daemon, and takes no memory that a tenant may want. */
#pragma once

#include "common/base.h"

#include <jansson.h>

struct facts_plan {
    bool measure;
    uint64_t patience; /* for each step of a probe */
};

/* An object with "installation", "configuration", "daemon", "host", "driver" and "gpus". */
json_t *facts_collect(const struct facts_plan *plan);

/* Its parts. */
json_t *facts_of_installation(const struct facts_plan *plan);
json_t *facts_of_configuration(const struct facts_plan *plan, const json_t *installation);
json_t *facts_of_daemon(const struct facts_plan *plan);
json_t *facts_of_host(const json_t *configuration);

/* Holds "gpus" too. Whether a link may be measured depends on the `facts` of the other parts. */
json_t *facts_of_driver(const struct facts_plan *plan, const json_t *facts);
