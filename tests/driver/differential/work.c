/* The steps that read and write memory. */
#include "actor.h"

#include "common/clock.h"

#include <string.h>

#define ROWS 16

/* A run of bytes, or `rows` runs of `width` bytes that lie `pitch` apart, within `size`. */
struct area {
    CUdeviceptr start;
    size_t size, pitch, width, rows;
};

static struct area draw_area(struct actor *actor, const struct buffer *buffer, size_t most,
                             size_t unit)
{
    size_t units = min_u64(buffer->size, most) / unit;
    size_t size = (actor_draw(actor, 4) ? actor_draw(actor, units + 1) : units) * unit;
    size_t offset = actor_draw(actor, (buffer->size - size) / unit + 1) * unit;
    return (struct area){.start = buffer->address + offset, .size = size};
}

/* The driver is choosy about pitches, so this is one that cuMemAllocPitch might give. */
static struct area draw_rows(struct actor *actor, const struct buffer *buffer, size_t most)
{
    struct area area = draw_area(actor, buffer, most, 512);
    area.rows = min_u64(area.size / 512, 1 + actor_draw(actor, ROWS));
    area.pitch = min_u64(area.size / 512 / max_u64(area.rows, 1) * 512, 16 * MIB);
    area.width = 4 + actor_draw(actor, area.pitch / 4) * 4;
    return area;
}

static struct buffer *claim_another(struct actor *actor, const struct buffer *buffer,
                                    CUstream stream)
{
    struct buffer *other = &actor->buffers[actor_draw(actor, ACTOR_BUFFERS)];
    if (!other->address || other == buffer)
        return NULL;
    actor_claim(actor, other, stream);
    return other;
}

void work_kernel(struct actor *actor, struct buffer *buffer, CUstream stream)
{
    struct area area = draw_area(actor, buffer, SIZE_MAX, 8);
    if (actor_draw(actor, 4) == 0)
        CALL(gpu_launch, gpu.delay, stream, area.start, 8, actor_draw(actor, 2 * MILLISECOND));
    CUfunction kernel = actor_draw(actor, 4) ? gpu.add : gpu.fill;
    CALL(gpu_launch, kernel, stream, area.start, area.size, actor_draw(actor, MIB));
}

/* On the legacy stream, the calls without a stream stand in. */
#define ORDERED(name, ...) \
    (stream ? CALL(name##Async, __VA_ARGS__, stream) : CALL(name, __VA_ARGS__))

void work_memset(struct actor *actor, struct buffer *buffer, CUstream stream)
{
    unsigned value = actor_draw(actor, 3) ? (unsigned)actor_draw(actor, UINT32_MAX) : 0;
    size_t unit = (size_t)1 << actor_draw(actor, 3);
    bool flat = actor_draw(actor, 2);
    struct area area =
        flat ? draw_area(actor, buffer, SIZE_MAX, unit) : draw_rows(actor, buffer, SIZE_MAX);
    if (!area.size)
        return;
#define MEMSET(bits)                                                                      \
    (flat ? ORDERED(cuMemsetD##bits, area.start, (uint##bits##_t)value, area.size / unit) \
          : ORDERED(cuMemsetD2D##bits, area.start, area.pitch, (uint##bits##_t)value,     \
                    area.width / unit, area.rows))
    if (unit == 1)
        MEMSET(8);
    else if (unit == 2)
        MEMSET(16);
    else
        MEMSET(32);
}

static void copy_rows(struct actor *actor, struct area to, CUdeviceptr from, CUstream stream)
{
#define PLANE                                                                           \
    .srcMemoryType = CU_MEMORYTYPE_DEVICE, .srcDevice = from, .srcPitch = to.pitch,     \
    .dstMemoryType = CU_MEMORYTYPE_DEVICE, .dstDevice = to.start, .dstPitch = to.pitch, \
    .WidthInBytes = to.width
    CUDA_MEMCPY2D plane = {PLANE, .Height = to.rows};
    size_t half = to.rows / 2;
    CUDA_MEMCPY3D box = {PLANE, .Height = half, .srcHeight = half, .dstHeight = half, .Depth = 2};
    if (half && actor_draw(actor, 2))
        ORDERED(cuMemcpy3D, &box);
    else
        ORDERED(cuMemcpy2D, &plane);
}

static void copy(struct actor *actor, const struct buffer *to, const struct buffer *from,
                 CUstream stream)
{
    bool flat = actor_draw(actor, 3);
    struct area area =
        flat ? draw_area(actor, to, from->size, 1) : draw_rows(actor, to, from->size);
    size_t unit = flat ? 1 : 512;
    CUdeviceptr source = from->address + actor_draw(actor, (from->size - area.size) / unit) * unit;
    if (!area.size)
        return;
    if (!flat)
        copy_rows(actor, area, source, stream);
    else if (actor_draw(actor, 2))
        ORDERED(cuMemcpyDtoD, area.start, source, area.size);
    else
        ORDERED(cuMemcpy, area.start, source, area.size);
}

void work_copy(struct actor *actor, struct buffer *buffer, CUstream stream)
{
    const struct buffer *source = claim_another(actor, buffer, stream);
    if (source)
        copy(actor, buffer, source, stream);
}

static unsigned char *draw_host(struct actor *actor)
{
    return actor_draw(actor, 2) ? actor->pinned : actor->pageable;
}

void work_write(struct actor *actor, struct buffer *buffer, CUstream stream)
{
    struct area area = draw_area(actor, buffer, ACTOR_HOST_BYTES, 1);
    unsigned char *host = draw_host(actor);
    uint64_t seed = actor_draw(actor, MIB);
    for (size_t at = 0; at < area.size; at += 8)
        memcpy(host + at, &(uint64_t){kernels_pattern(seed, at)}, 8);
    ORDERED(cuMemcpyHtoD, area.start, host, area.size);
    CALL(cuStreamSynchronize, stream);
}

/* Each round is one-to-one, so a single wrong word always shows. */
static uint64_t mix(uint64_t hash, const unsigned char *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        if (size - at >= 8)
            memcpy(&word, bytes + at, 8);
        else
            memcpy(&word, bytes + at, size - at);
        hash = ((hash << 31 | hash >> 33) ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return hash;
}

static void note_bytes(struct actor *actor, struct area area, unsigned char *host, CUstream stream)
{
    uint64_t hash = 1;
    for (size_t at = 0; at < area.size; at += ACTOR_HOST_BYTES) {
        size_t size = min_u64(area.size - at, ACTOR_HOST_BYTES);
        ORDERED(cuMemcpyDtoH, host, area.start + at, size);
        CALL(cuStreamSynchronize, stream);
        hash = mix(hash, host, size);
    }
    actor_note(actor, "bytes", hash);
}

void work_read(struct actor *actor, struct buffer *buffer, CUstream stream)
{
    struct area area = draw_area(actor, buffer, ACTOR_HOST_BYTES, 1);
    note_bytes(actor, area, draw_host(actor), stream);
}

static void forget(struct actor *actor, struct replay *replay)
{
    if (replay->graph)
        CALL(cuGraphExecDestroy, replay->graph);
    *replay = (struct replay){0};
}

void work_retire(struct actor *actor, struct buffer *buffer)
{
    struct area whole = {.start = buffer->address, .size = buffer->size};
    note_bytes(actor, whole, actor->pinned, buffer->stream);
    for (struct replay *replay = actor->replays; replay < actor->replays + ACTOR_GRAPHS; replay++)
        if (replay->uses[0] == buffer || replay->uses[1] == buffer)
            forget(actor, replay);
}

static void copy_through_graph_memory(struct actor *actor, const struct buffer *to,
                                      const struct buffer *from, CUstream stream)
{
    CUdeviceptr between;
    size_t size = min_u64(min_u64(to->size, from->size), MIB);
    if (CALL(cuMemAllocAsync, &between, size, stream) != CUDA_SUCCESS)
        return;
    CALL(cuMemcpyDtoDAsync, between, from->address, size, stream);
    CALL(cuMemcpyDtoDAsync, to->address, between, size, stream);
    CALL(cuMemFreeAsync, between, stream);
}

/* Not in the global mode, which would make other actors' calls fail by chance. */
void work_capture(struct actor *actor, struct buffer *buffer, CUstream stream)
{
    struct buffer *source = claim_another(actor, buffer, stream);
    if (!stream || !source)
        return;
    struct replay *replay = &actor->replays[actor_draw(actor, ACTOR_GRAPHS)];
    forget(actor, replay);
    bool relaxed = actor_draw(actor, 2);
    CALL(cuStreamBeginCapture, stream,
         relaxed ? CU_STREAM_CAPTURE_MODE_RELAXED : CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    if (actor_draw(actor, 3) == 0)
        copy_through_graph_memory(actor, buffer, source, stream);
    work_memset(actor, source, stream);
    copy(actor, buffer, source, stream);
    work_kernel(actor, buffer, stream);

    /* Unless the mode is relaxed, this ruins the capture. */
    CUdeviceptr extra = 0;
    if (actor_draw(actor, 4) == 0)
        CALL(cuMemAlloc, &extra, 3 * MIB);
    CUgraph graph;
    if (CALL(cuStreamEndCapture, stream, &graph) == CUDA_SUCCESS) {
        *replay = (struct replay){.uses = {buffer, source}};
        CALL(cuGraphInstantiate, &replay->graph, graph, 0);
        CALL(cuGraphDestroy, graph);
    }
    if (extra)
        CALL(cuMemFree, extra);
}

void work_replay(struct actor *actor, struct buffer *buffer, CUstream stream)
{
    (void)buffer;
    const struct replay *replay = &actor->replays[actor_draw(actor, ACTOR_GRAPHS)];
    if (!replay->graph)
        return;
    actor_claim(actor, replay->uses[0], stream);
    actor_claim(actor, replay->uses[1], stream);
    CALL(cuGraphLaunch, replay->graph, stream);
}
