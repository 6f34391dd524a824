#include "preload/swap/scan.h"

#include "common/log.h"
#include "preload/device.h"
#include "preload/gate.h"
#include "preload/memory/context.h"
#include "preload/memory/extent.h"
#include "preload/random.h"

#include <string.h>

/* Patches a launch: enough to fill any card, and more than the largest extent that is scanned. */
#define BATCH 8192

/* Pinned host memory, which the kernel reads and writes directly. It goes with its context. */
struct scan_desk {
    uint8_t key[SCAN_KEY_BYTES];
    CUdeviceptr patches[BATCH];
    struct scan_print prints[BATCH];
};

struct batch {
    struct context *context;
    CUdeviceptr key;
    size_t patch_count, extent_count;
    struct extent **extents;
};

static size_t patches_of(const struct extent *extent)
{
    return extent->size / SCAN_PATCH_BYTES;
}

/* One for the process, since prints outlive contexts. */
static const uint8_t *the_key(void)
{
    static uint8_t *key;
    if (!key && (key = malloc(SCAN_KEY_BYTES)) && !random_fill(key, SCAN_KEY_BYTES)) {
        free(key);
        key = NULL;
    }
    return key;
}

static CUresult load(struct context *context)
{
    const uint8_t *key = the_key();
    if (!key)
        return CUDA_ERROR_OPERATING_SYSTEM;
    CUresult result = CUDA_SUCCESS;
    if (!context->scan_module &&
        (result = DRIVER(cuModuleLoadData)(&context->scan_module, scan_kernel_ptx)))
        context->scan_module = NULL;
    if (!result)
        result = DRIVER(cuModuleGetFunction)(&context->scan_kernel, context->scan_module,
                                             "cotenant_scan");
    void *desk;
    if (result || (result = DRIVER(cuMemHostAlloc)(&desk, sizeof(struct scan_desk),
                                                   CU_MEMHOSTALLOC_DEVICEMAP)))
        return result;
    context->scan_desk = desk;
    memcpy(context->scan_desk->key, key, SCAN_KEY_BYTES);
    return CUDA_SUCCESS;
}

/* The key is on the card only meanwhile, so that an eviction leaves the tenant's overhead as it
 * was. */
static CUresult begin(struct batch *batch, int gpu)
{
    CUresult result = context_for_copies(gpu, &batch->context);
    if (result || batch->context->cannot_scan)
        return result ? result : CUDA_ERROR_NOT_SUPPORTED;
    if (!batch->context->scan_desk && (result = load(batch->context))) {
        batch->context->cannot_scan = result != CUDA_ERROR_OUT_OF_MEMORY;
        return result;
    }
    if ((result = DRIVER(cuMemAlloc_v2)(&batch->key, SCAN_KEY_BYTES))) {
        batch->key = 0;
        return result;
    }
    return DRIVER(cuMemcpyHtoDAsync_v2)(batch->key, batch->context->scan_desk->key, SCAN_KEY_BYTES,
                                        batch->context->stream);
}

static void take_prints(struct extent *extent, const struct scan_print *prints)
{
    size_t count = patches_of(extent);
    if (!(extent->prints = malloc(count * sizeof(*prints))))
        return;
    memcpy(extent->prints, prints, count * sizeof(*prints));
    extent->scanned_at = gate.openings;
    extent->blank = true;
    for (size_t i = 0; i < count; i++)
        extent->blank &= prints[i].bits == 0;
}

static CUresult run(struct batch *batch)
{
    const struct context *context = batch->context;
    CUdeviceptr patches = (CUdeviceptr)context->scan_desk->patches;
    CUdeviceptr prints = (CUdeviceptr)context->scan_desk->prints;
    void *arguments[] = {&patches, &batch->key, &prints};
    CUresult result =
        DRIVER(cuLaunchKernel)(context->scan_kernel, (unsigned)batch->patch_count, 1, 1,
                               SCAN_THREADS, 1, 1, 0, context->stream, arguments, NULL);
    if (result || (result = DRIVER(cuStreamSynchronize)(context->stream)))
        return result;
    for (size_t i = 0, first = 0; i < batch->extent_count; first += patches_of(batch->extents[i++]))
        take_prints(batch->extents[i], context->scan_desk->prints + first);
    batch->patch_count = batch->extent_count = 0;
    return CUDA_SUCCESS;
}

static CUresult add(struct batch *batch, struct extent *extent)
{
    CUresult result = batch->key ? CUDA_SUCCESS : begin(batch, extent->block->gpu);
    if (!result && batch->patch_count + patches_of(extent) > BATCH)
        result = run(batch);
    if (result)
        return result;
    CUdeviceptr address = extent_address(extent);
    for (size_t i = 0; i < patches_of(extent); i++)
        batch->context->scan_desk->patches[batch->patch_count++] = address + i * SCAN_PATCH_BYTES;
    batch->extents[batch->extent_count++] = extent;
    return CUDA_SUCCESS;
}

static void scan_gpu(const struct plan *plan, int gpu)
{
    struct batch batch = {.extents = calloc(BATCH, sizeof(void *))};
    CUresult result = batch.extents ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
    for (size_t i = 0; !result && i < plan->count; i++) {
        struct extent *extent = plan->extents[i];
        if (extent->block->gpu == gpu && !extent->prints && patches_of(extent) <= BATCH)
            result = add(&batch, extent);
    }
    if (!result && batch.patch_count > 0)
        result = run(&batch);
    if (batch.key)
        DRIVER(cuMemFree_v2)(batch.key);
    if (result)
        log_info("no page scan, so everything is copied: %s", driver_error(result));
    free(batch.extents);
}

void scan_plan(const struct plan *plan)
{
    /* Prints hold for as long as the gate stays closed, through any number of evictions. */
    for (size_t i = 0; i < plan->count; i++) {
        struct extent *extent = plan->extents[i];
        if (extent->prints && extent->scanned_at == gate.openings)
            continue;
        free(extent->prints);
        extent->prints = NULL;
        extent->blank = false;
    }
    for (int gpu = 0; gpu < device_count; gpu++)
        scan_gpu(plan, gpu);
}

bool scan_is_new(const struct extent *extent, size_t patch)
{
    if (!extent->prints)
        return true;
    const struct scan_print *now = &extent->prints[patch], *held = &extent->copy->prints[patch];
    return now->bits != 0 && memcmp(now, held, sizeof(*now)) != 0;
}

void scan_forget_new(const struct extent *extent)
{
    for (size_t i = 0; i < patches_of(extent); i++)
        if (scan_is_new(extent, i))
            extent->copy->prints[i].bits = 0;
}

void scan_remember(const struct extent *extent)
{
    for (size_t i = 0; extent->prints && i < patches_of(extent); i++)
        if (extent->prints[i].bits != 0)
            extent->copy->prints[i] = extent->prints[i];
}
