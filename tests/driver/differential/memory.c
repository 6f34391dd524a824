/* The steps that get memory, give it back, and ask about it. */
#include "actor.h"

#define READ_WRITE CU_MEM_ACCESS_FLAGS_PROT_READWRITE

/* Some sizes recur, so that pools can reuse what was freed. */
static size_t draw_size(struct actor *actor)
{
    const size_t edges[] = {1, 512, 4 * KIB, MIB, MIB + 1, PAGE_BYTES, PAGE_BYTES + 1};
    const size_t bounds[] = {100, 4 * KIB, 64 * KIB, MIB, 3 * PAGE_BYTES};
    if (actor_draw(actor, 16) == 0)
        return gpu.large / 2 + actor_draw(actor, gpu.large / 2);
    if (actor_draw(actor, 2))
        return edges[actor_draw(actor, COUNT_OF(edges))];
    return 1 + actor_draw(actor, bounds[actor_draw(actor, COUNT_OF(bounds))]);
}

static bool is_pooled(const struct buffer *buffer)
{
    return buffer->kind == BUFFER_DEFAULT_POOL || buffer->kind == BUFFER_OWN_POOL;
}

/*
 * Takes over the reference to the handle, and keeps it. Retaining one that was released goes wrong
 * in driver 580 while other threads create handles.
 */
static CUresult map(struct actor *actor, struct buffer *buffer, CUmemGenericAllocationHandle handle)
{
    buffer->handle = handle;
    return CALL(cuMemAddressReserve, &buffer->address, buffer->size, 0, 0, 0)
               ?: CALL(cuMemMap, buffer->address, buffer->size, 0, handle, 0)
               ?: CALL(gpu_set_access, buffer->address, buffer->size, READ_WRITE);
}

static void unmap(struct actor *actor, const struct buffer *buffer)
{
    CALL(cuStreamSynchronize, buffer->stream);
    CALL(cuMemUnmap, buffer->address, buffer->size);
    CALL(cuMemAddressFree, buffer->address, buffer->size);
    CALL(cuMemRelease, buffer->handle);
}

static CUresult obtain(struct actor *actor, struct buffer *buffer)
{
    CUmemAllocationProp properties = gpu_properties();
    CUmemGenericAllocationHandle handle;
    size_t pitch = 0, rows = 1 + actor_draw(actor, 64), width = buffer->size / rows + 1;
    CUresult status;
    switch (buffer->kind) {
    case BUFFER_PLAIN:
        return CALL(cuMemAlloc, &buffer->address, buffer->size);
    case BUFFER_PITCHED:
        status = CALL(cuMemAllocPitch, &buffer->address, &pitch, width, rows, 4);
        buffer->size = pitch * rows;
        return status;
    case BUFFER_DEFAULT_POOL:
        return CALL(cuMemAllocAsync, &buffer->address, buffer->size, buffer->stream);
    case BUFFER_OWN_POOL:
        return CALL(cuMemAllocFromPoolAsync, &buffer->address, buffer->size, actor->pool,
                    buffer->stream);
    default:
        buffer->size = round_up(buffer->size, PAGE_BYTES);
        if (actor_draw(actor, 2))
            properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
        return CALL(cuMemCreate, &handle, buffer->size, &properties, 0)
                   ?: map(actor, buffer, handle);
    }
}

void memory_allocate(struct actor *actor, struct buffer *buffer, CUstream stream)
{
    *buffer = (struct buffer){.stream = stream, .size = draw_size(actor)};
    buffer->kind = (enum buffer_kind)actor_draw(actor, BUFFER_KINDS);
    if (obtain(actor, buffer) != CUDA_SUCCESS) {
        buffer->address = 0;
        return;
    }
    actor_note(actor, "size", buffer->size);
    actor_note(actor, "misalignment", buffer->address % 512);
    /* Zeros stay in some, since a swap treats them apart. */
    CALL(cuMemsetD8Async, buffer->address, 0, buffer->size, stream);
    if (actor_draw(actor, 4))
        CALL(gpu_launch, gpu.fill, stream, buffer->address, buffer->size, actor_draw(actor, MIB));
}

void memory_free(struct actor *actor, struct buffer *buffer, CUstream stream)
{
    work_retire(actor, buffer);
    /* Work that is still queued would spoil whoever gets the memory too early. */
    work_kernel(actor, buffer, stream);
    if (buffer->kind == BUFFER_MAPPED) {
        unmap(actor, buffer);
    } else if (actor_draw(actor, 4) < (is_pooled(buffer) ? 3 : 1)) {
        CALL(cuMemFreeAsync, buffer->address, stream);
    } else {
        if (is_pooled(buffer))
            CALL(cuStreamSynchronize, stream);
        CALL(cuMemFree, buffer->address);
    }
    buffer->address = 0;
}

/* Only a mapped buffer has a handle to give. */
void memory_remap(struct actor *actor, struct buffer *buffer, CUstream stream)
{
    (void)stream;
    if (buffer->kind != BUFFER_MAPPED)
        return;
    CUmemGenericAllocationHandle handle;
    CUdeviceptr inside = buffer->address + actor_draw(actor, buffer->size);
    if (CALL(cuMemRetainAllocationHandle, &handle, (void *)inside) != CUDA_SUCCESS)
        return;
    work_retire(actor, buffer);
    unmap(actor, buffer);
    map(actor, buffer, handle);
}

/* No pool is destroyed: that crashes driver 580 while another thread synchronises. */
void memory_tune_pool(struct actor *actor, struct buffer *buffer, CUstream stream)
{
    (void)buffer;
    const uint64_t amounts[] = {0, 3 * MIB, UINT64_MAX};
    cuuint64_t amount = amounts[actor_draw(actor, COUNT_OF(amounts))];
    CUmemoryPool pool = actor_draw(actor, 2) ? actor->pool : gpu_default_pool();
    switch (actor_draw(actor, 3)) {
    case 0:
        CALL(cuMemPoolSetAttribute, pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &amount);
        break;
    case 1:
        CALL(cuMemPoolTrimTo, pool, amount);
        break;
    default:
        CALL(cuStreamSynchronize, stream);
    }
}

void memory_query(struct actor *actor, struct buffer *buffer, CUstream stream)
{
    (void)stream;
#define QUERY(name, origin)                        \
    {                                              \
#name, CU_POINTER_ATTRIBUTE_##name, origin \
    }
    const struct {
        const char *name;
        CUpointer_attribute attribute;
        uint64_t origin; /* an address is noted as its distance from this */
    } queries[] = {
        QUERY(CONTEXT, (uintptr_t)gpu.context),
        QUERY(MEMORY_TYPE, 0),
        QUERY(DEVICE_POINTER, buffer->address),
        QUERY(HOST_POINTER, 0),
        QUERY(IS_MANAGED, 0),
        QUERY(DEVICE_ORDINAL, 0),
        QUERY(IS_LEGACY_CUDA_IPC_CAPABLE, 0),
        QUERY(RANGE_START_ADDR, buffer->address),
        QUERY(RANGE_SIZE, 0),
        QUERY(MAPPED, 0),
        QUERY(ALLOWED_HANDLE_TYPES, 0),
        QUERY(ACCESS_FLAGS, 0),
    };
    CUdeviceptr start = 0, inside = buffer->address + actor_draw(actor, buffer->size);
    for (int i = 0; i < 4; i++) {
        size_t which = actor_draw(actor, COUNT_OF(queries));
        CUpointer_attribute attribute = queries[which].attribute;
        uint64_t value = 0;
        if (i % 2)
            CALL(cuPointerGetAttribute, &value, attribute, inside);
        else
            CALL(cuPointerGetAttributes, 1, &attribute, &(void *){&value}, inside);
        actor_note(actor, queries[which].name, value ? value - queries[which].origin + 1 : 0);
    }
    size_t size = 0;
    CALL(cuMemGetAddressRange, &start, &size, inside);
    actor_note(actor, "offset", inside - start);
    actor_note(actor, "range", size);
}

/*
 * None of these changes anything, and the manual gives each an outcome. An address that a call does
 * not expect has none: a driver that freed it would leave later steps with a stale buffer.
 */
void memory_misuse(struct actor *actor, struct buffer *buffer, CUstream stream)
{
    CUmemAllocationProp properties = gpu_properties();
    CUmemGenericAllocationHandle handle;
    CUipcMemHandle shared;
    CUdeviceptr none, inside = buffer->address + min_u64(buffer->size - 1, 8);
    switch (actor_draw(actor, 5)) {
    case 0:
        CALL(cuMemAlloc, &none, actor_draw(actor, 2) ? 0 : 65536 * GIB);
        break;
    case 1:
        CALL(cuMemAllocAsync, &none, actor_draw(actor, 2) ? 0 : 1024 * GIB, stream);
        break;
    case 2:
        CALL(cuMemCreate, &handle, PAGE_BYTES + 4 * KIB, &properties, 0);
        break;
    case 3:
        if (buffer->kind == BUFFER_PLAIN || buffer->kind == BUFFER_PITCHED)
            CALL(cuIpcGetMemHandle, &shared, buffer->address);
        break;
    default:
        CALL(cuPointerSetAttribute, &(unsigned){0}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, inside);
    }
}
