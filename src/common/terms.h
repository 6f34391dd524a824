/* A job's priority and share, read as people type them. */
#pragma once

#include "common/wire.h"

#define TERMS_LARGEST_SHARE 1000

/* These return NULL, or a static text with the reason for the refusal and an example. */
const char *terms_parse_priority(const char *text, int32_t *priority);
const char *terms_parse_share(const char *text, uint32_t *share);

const char *terms_priority_name(int32_t priority);
