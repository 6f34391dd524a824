/* Copies and memsets across extents, each right after an eviction, match a model on the host. */
#include "support/gpu.h"
#include "support/self.h"

#include <stdlib.h>
#include <string.h>

/* Rows straddle the boundaries between extents, since the pitch is no power of two. */
#define PITCH ((size_t)3 * 4096)
#define WIDTH (PITCH - 1024)

static size_t size, rows;
static CUdeviceptr source, target;
static uint8_t *pattern, *model, *fetched;
static CUstream stream;

/* The model must already show the effect of `call`. */
#define STEP(call) (check_case("%s", #call), self_evict(), OK(call), compare())

static void compare(void)
{
    OK(cuCtxSynchronize());
    OK(cuMemcpyDtoH(fetched, target, size));
    if (!CHECK(memcmp(fetched, model, size) == 0))
        memcpy(model, fetched, size);
}

static void memsets(void)
{
    memset(model, 1, size);
    STEP(cuMemsetD32(target, 0x01010101, size / 4));
    memset(model + 3, 0, size - 8); /* pages of zeros need no copy, and must come back as such */
    STEP(cuMemsetD8(target + 3, 0, size - 8));
    memset(model + size - PAGE_BYTES - 6, 3, 12);
    STEP(cuMemsetD16Async(target + size - PAGE_BYTES - 6, 0x0303, 6, stream));
    for (size_t row = 0; row < rows; row++)
        memset(model + row * PITCH, 4, WIDTH);
    STEP(cuMemsetD2D8(target, PITCH, 4, WIDTH, rows));
    for (size_t row = 0; row < rows; row++)
        memset(model + 512 + row * PITCH, 5, WIDTH);
    STEP(cuMemsetD2D32Async(target + 512, PITCH, 0x05050505, WIDTH / 4, rows, stream));
}

static void linear_copies(void)
{
    memcpy(model + 1, pattern, size - 2);
    STEP(cuMemcpyHtoD(target + 1, pattern, size - 2));
    memcpy(model, pattern + MIB + 5, size - MIB - 5);
    STEP(cuMemcpyDtoD(target, source + MIB + 5, size - MIB - 5));
    memcpy(model + MIB, pattern, size - MIB);
    STEP(cuMemcpyHtoDAsync(target + MIB, pattern, size - MIB, stream));
    memcpy(model + 8, pattern + 24, size - 24);
    STEP(cuMemcpyAsync(target + 8, source + 24, size - 24, stream));

    check_case("to the host");
    self_evict();
    OK(cuMemcpyDtoHAsync(fetched, source + 7, size - 7, stream));
    OK(cuStreamSynchronize(stream));
    CHECK(memcmp(fetched, pattern + 7, size - 7) == 0);
}

static void pitched_copies(void)
{
    CUDA_MEMCPY2D copy = {
        .srcMemoryType = CU_MEMORYTYPE_HOST,
        .srcHost = pattern,
        .srcPitch = WIDTH,
        .dstMemoryType = CU_MEMORYTYPE_DEVICE,
        .dstDevice = target,
        .dstPitch = PITCH,
        .WidthInBytes = WIDTH,
        .Height = rows,
    };
    for (size_t row = 0; row < rows; row++)
        memcpy(model + row * PITCH, pattern + row * WIDTH, WIDTH);
    STEP(cuMemcpy2D(&copy));

    copy.srcMemoryType = CU_MEMORYTYPE_DEVICE;
    copy.srcDevice = source;
    copy.dstXInBytes = 512;
    for (size_t row = 0; row < rows; row++)
        memcpy(model + 512 + row * PITCH, pattern + row * WIDTH, WIDTH);
    STEP(cuMemcpy2DAsync(&copy, stream));
}

int main(void)
{
    MUST(gpu_open(0));
    size = gpu.large;
    rows = size / PITCH;
    stream = gpu_stream();
    source = gpu_alloc(size);
    target = gpu_alloc(size);
    pattern = malloc(size);
    model = malloc(size);
    REQUIRE(pattern && model);
    MUST(cuMemAllocHost((void **)&fetched, size));

    gpu_fill(source, size, 1);
    MUST(cuMemcpyDtoH(pattern, source, size));
    CHECK(memcmp(pattern + size - 8, &(uint64_t){kernels_pattern(1, size / 8 - 1)}, 8) == 0);
    memsets();
    linear_copies();
    pitched_copies();
    check_finish();
}
