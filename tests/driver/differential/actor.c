#include "actor.h"

#include <inttypes.h>
#include <stdlib.h>

CUresult actor_status(struct actor *actor, const char *name, CUresult status)
{
    fprintf(actor->transcript, "%s: %d\n", name, status);
    return status;
}

void actor_note(struct actor *actor, const char *name, uint64_t value)
{
    fprintf(actor->transcript, "%s = %" PRIu64 "\n", name, value);
}

uint64_t actor_draw(struct actor *actor, uint64_t bound)
{
    return (uint64_t)(erand48(actor->random) * (double)bound);
}

CUstream actor_stream(struct actor *actor)
{
    return actor->streams[actor_draw(actor, ACTOR_STREAMS)];
}

void actor_claim(struct actor *actor, struct buffer *buffer, CUstream stream)
{
    if (buffer->stream == stream)
        return;
    CALL(cuEventRecord, actor->event, buffer->stream);
    CALL(cuStreamWaitEvent, stream, actor->event, 0);
    buffer->stream = stream;
}
