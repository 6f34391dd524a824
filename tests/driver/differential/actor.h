/*
 * One thread of the differential program, which draws driver calls at random.
 *
 * The outcome depends on the seed alone. Actors share no buffer. Each buffer is written whole when
 * it is made, and belongs to one stream at a time, passing to another through an event. Nothing is
 * asked about a freed address, which another actor may have by then.
 */
#pragma once

#include "../support/gpu.h"
#include "crash.h"

#include <stdio.h>

#define ACTOR_BUFFERS 10
#define ACTOR_STREAMS 3 /* the last is the legacy stream */
#define ACTOR_GRAPHS 2
#define ACTOR_HOST_BYTES (3 * MIB)

enum buffer_kind {
    BUFFER_PLAIN,
    BUFFER_PITCHED,
    BUFFER_DEFAULT_POOL,
    BUFFER_OWN_POOL,
    BUFFER_MAPPED,
    BUFFER_KINDS
};

struct buffer {
    CUdeviceptr address; /* 0 if the slot is empty */
    size_t size;
    enum buffer_kind kind;
    CUstream stream;
    CUmemGenericAllocationHandle handle; /* of a mapped one */
};

struct replay {
    CUgraphExec graph;
    struct buffer *uses[2];
};

struct actor {
    unsigned short random[3];
    FILE *transcript;
    CUstream streams[ACTOR_STREAMS];
    CUevent event;
    CUmemoryPool pool;
    struct buffer buffers[ACTOR_BUFFERS];
    struct replay replays[ACTOR_GRAPHS];
    unsigned char *pinned, *pageable;
};

/* Makes a call, and writes its name and status down. */
#define CALL(function, ...) \
    (crash_enter(#function), actor_status(actor, #function, function(__VA_ARGS__)))
CUresult actor_status(struct actor *actor, const char *name, CUresult status);
void actor_note(struct actor *actor, const char *name, uint64_t value);

/* Below `bound`. */
uint64_t actor_draw(struct actor *actor, uint64_t bound);
CUstream actor_stream(struct actor *actor);

/* Puts what the stream does next behind all work on the buffer. */
void actor_claim(struct actor *actor, struct buffer *buffer, CUstream stream);

/* The steps. Each gets a buffer that the stream has claimed, except that allocate's is empty. */
typedef void actor_step(struct actor *actor, struct buffer *buffer, CUstream stream);
actor_step memory_allocate, memory_free, memory_remap, memory_tune_pool, memory_query,
    memory_misuse;
actor_step work_kernel, work_memset, work_copy, work_write, work_read, work_capture, work_replay;

/* Notes a hash of the whole buffer, and destroys the graphs that use it. */
void work_retire(struct actor *actor, struct buffer *buffer);
