#include "preload/memory/managed.h"

#include "preload/room/room.h"

#include <stdlib.h>

static struct span_map spans;

bool managed_note(struct managed managed)
{
    struct managed *kept = malloc(sizeof(*kept));
    if (kept)
        *kept = managed;
    if (!kept || !span_insert(&spans, &kept->span)) {
        free(kept);
        return false;
    }
    room_note((struct room_change){.gpu = managed.gpu, .managed = (int64_t)managed.span.size});
    return true;
}

struct managed managed_forget(uint64_t address)
{
    struct managed *kept = span_at(&spans, address);
    if (!kept || kept->span.start != address)
        return (struct managed){0};
    struct managed managed = *kept;
    span_remove(&spans, &kept->span);
    free(kept);
    room_note((struct room_change){.gpu = managed.gpu, .managed = -(int64_t)managed.span.size});
    return managed;
}

void managed_forget_context(const void *context)
{
    uint64_t from = 0;
    for (const struct managed *kept; (kept = span_first(&spans, from, UINT64_MAX - from));) {
        from = span_end(&kept->span);
        if (kept->context == context)
            managed_forget(kept->span.start);
    }
}
