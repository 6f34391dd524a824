/* A job's priority, share and memory limit, read as people type them. */
#pragma once

#include "common/wire.h"

/* How a job says "never park", since saying nothing gets it the daemon's time. */
#define TERMS_NEVER_PARK (SECOND * 86400 * 10000)
#define TERMS_LARGEST_SHARE 1000
#define TERMS_LARGEST_MEMORY (UINT64_C(1) << 46)
#define TERMS_WHOLE_CARD UINT64_C(1000000)

/* These return NULL, or a static text with the reason for the refusal and an example. */
const char *terms_parse_priority(const char *text, int32_t *priority);
const char *terms_parse_share(const char *text, uint32_t *share);
const char *terms_parse_park_after(const char *text, uint64_t *duration);
const char *terms_parse_gpus(const char *text, uint32_t *count);
const char *terms_parse_memory(const char *text, struct wire_limit *memory);

const char *terms_priority_name(int32_t priority);

static inline bool terms_is_limit(struct wire_limit memory)
{
    return memory.bytes || memory.millionths;
}

/* The limit on a card that CUDA gives as `card` bytes. Without one, that card. */
uint64_t terms_memory_bytes(struct wire_limit memory, uint64_t card);
