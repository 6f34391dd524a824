#include "fill.h"

#include "copy.h"
#include "entry.h"
#include "stream.h"

struct fill {
    struct work work;
    CUDA_MEMSET_NODE_PARAMS request;
};

static void repeat(char *bytes, uint64_t size, unsigned value, unsigned element)
{
    memcpy(bytes, &value, element);
    for (uint64_t done = element; done < size; done *= 2)
        memcpy(bytes + done, bytes, min_u64(done, size - done));
}

static void run(struct work *work, struct reach *reach)
{
    const CUDA_MEMSET_NODE_PARAMS *request = &((struct fill *)work)->request;
    for (uint64_t y = 0; y < request->height; y++) {
        uint64_t at = request->dst + y * request->pitch;
        for (uint64_t end = at + request->width * request->elementSize, size; at < end;
             at += size) {
            size = min_u64(end - at, PAGE_BYTES - at % PAGE_BYTES);
            char *bytes = space_reach(reach, at, size, SPACE_WRITE | SPACE_OVERWRITE | SPACE_COPY);
            if (!bytes)
                return;
            repeat(bytes, size, request->value, request->elementSize);
        }
    }
}

CUresult fill_work(CUcontext context, const CUDA_MEMSET_NODE_PARAMS *request, struct work **work)
{
    REQUIRE(request);
    unsigned element = request->elementSize;
    REQUIRE(element == 1 || element == 2 || element == 4);
    if (request->width && request->height) {
        uint64_t row, span;
        REQUIRE(!__builtin_mul_overflow(request->width, element, &row) &&
                !__builtin_mul_overflow(request->height - 1, request->pitch, &span) &&
                !__builtin_add_overflow(span, row, &span));
        REQUIRE(request->height == 1 || (request->pitch >= row && request->pitch % element == 0));
        REQUIRE(request->dst % element == 0 &&
                copy_may_use(context, request->dst, span, SPACE_WRITE));
    }
    struct fill *fill = work_new(sizeof(*fill), CU_GRAPH_NODE_TYPE_MEMSET, run);
    fill->request = *request;
    *work = &fill->work;
    return CUDA_SUCCESS;
}

static CUresult submit(CUDA_MEMSET_NODE_PARAMS request, CUstream stream, bool asynchronous)
{
    TRY(stream_use(&stream));
    struct work *work;
    TRY(fill_work(stream->context, &request, &work));
    /* An idle GPU is through with a small one before the next call, and programs get by on that. */
    bool instant = request.width * request.height <= PAGE_BYTES && !queue_is_busy(stream->context);
    TRY(stream_submit(stream, work));
    bool wait = !asynchronous && (instant || !space_contains(request.dst));
    return wait ? queue_await(stream->context, stream->last) : CUDA_SUCCESS;
}

#define DEFINE_FILL(name, pitch, height, ...)                             \
    DEFINE_PTDS(name##_v2, ENTRY_CONTEXT, (__VA_ARGS__),                  \
                submit(REQUEST(pitch, height), NULL, false))              \
    DEFINE_PTSZ(name##Async, ENTRY_PLAIN, (__VA_ARGS__, CUstream stream), \
                submit(REQUEST(pitch, height), stream, true))
#define REQUEST(pitch, height) \
    ((CUDA_MEMSET_NODE_PARAMS){address, pitch, value, sizeof(value), width, height})

#define DEFINE_FILLS(bits, type)                                                                 \
    DEFINE_FILL(cuMemsetD##bits, 0, 1, CUdeviceptr address, type value, size_t width)            \
    DEFINE_FILL(cuMemsetD2D##bits, pitch, height, CUdeviceptr address, size_t pitch, type value, \
                size_t width, size_t height)

DEFINE_FILLS(8, unsigned char)
DEFINE_FILLS(16, unsigned short)
DEFINE_FILLS(32, unsigned)
