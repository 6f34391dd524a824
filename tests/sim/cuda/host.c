#include "host.h"

#include "entry.h"
#include "stream.h"

#include <sys/mman.h>
#include <unistd.h>

static struct range_map regions;
static size_t managed;

bool host_has_managed(void)
{
    return managed;
}

struct host_region *host_find(uint64_t address)
{
    return range_find(&regions, address, 1);
}

static void destroy(void *item)
{
    struct host_region *region = item;
    if (region->kind != HOST_REGISTERED)
        munmap((void *)region->range.start, region->range.size);
    managed -= region->kind == HOST_MANAGED;
    range_remove(&regions, &region->range);
    context_disown(&region->belonging);
    free(region);
}

static void add(void *start, size_t size, enum host_kind kind, unsigned flags)
{
    struct host_region *region = NEW(struct host_region);
    *region = (struct host_region){
        .range = {(uintptr_t)start, size}, .kind = kind, .id = entry_next_id(), .flags = flags};
    managed += kind == HOST_MANAGED;
    range_insert(&regions, &region->range);
    context_own(context_current(), &region->belonging, region, destroy);
}

static struct host_region *find_start(uint64_t address, enum host_kind kind)
{
    struct host_region *region = host_find(address);
    return region && region->range.start == address && region->kind == kind ? region : NULL;
}

CUresult host_free(uint64_t address, enum host_kind kind)
{
    struct host_region *region = find_start(address, kind);
    REQUIRE(region);
    CUcontext owner = region->belonging.context;
    if (owner != context_current() && context_check(context_current()) == CUDA_SUCCESS)
        TRY(queue_drain(context_current()));
    TRY(queue_drain_exclusively(owner));
    region = find_start(address, kind);
    REQUIRE(region);
    destroy(region);
    return CUDA_SUCCESS;
}

static CUresult allocate(void **pointer, size_t size, enum host_kind kind, unsigned flags)
{
    REQUIRE(pointer);
    if (!size)
        return GIVE(pointer, NULL);
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE_OR(start != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
    add(start, size, kind, flags);
    return GIVE(pointer, start);
}

DEFINE(cuMemAllocHost_v2, ENTRY_CONTEXT | ENTRY_UNSAFE, (void **pointer, size_t size),
       allocate(pointer, size, HOST_PINNED, 0))

API cuMemHostAlloc(void **pointer, size_t size, unsigned flags)
{
    ENTER(ENTRY_CONTEXT | ENTRY_UNSAFE);
    REQUIRE(flags < 2 * CU_MEMHOSTALLOC_WRITECOMBINED);
    return allocate(pointer, size, HOST_PINNED, flags);
}

API cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags)
{
    ENTER(ENTRY_CONTEXT | ENTRY_UNSAFE);
    REQUIRE(address && size && (flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST));
    void *pointer;
    TRY(allocate(&pointer, size, HOST_MANAGED, 0));
    return GIVE(address, (uintptr_t)pointer);
}

DEFINE(cuMemFreeHost, ENTRY_UNSAFE, (void *pointer),
       pointer ? host_free((uintptr_t)pointer, HOST_PINNED) : CUDA_SUCCESS)

static CUresult register_range(void *pointer, size_t size, unsigned flags)
{
    uintptr_t start = (uintptr_t)pointer;
    REQUIRE(pointer && size && flags < 2 * CU_MEMHOSTREGISTER_READ_ONLY && !space_contains(start));
    REQUIRE_OR(!range_find(&regions, start, size), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    uintptr_t lead = start % (uintptr_t)getpagesize();
    REQUIRE(msync((char *)pointer - lead, lead + size, MS_ASYNC) == 0);
    add(pointer, size, HOST_REGISTERED, flags);
    return CUDA_SUCCESS;
}

DEFINE_V2(cuMemHostRegister, ENTRY_CONTEXT | ENTRY_UNSAFE,
          (void *pointer, size_t size, unsigned flags), register_range(pointer, size, flags))

API cuMemHostUnregister(void *pointer)
{
    ENTER(ENTRY_UNSAFE);
    REQUIRE(pointer);
    REQUIRE_OR(host_find((uintptr_t)pointer), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    return host_free((uintptr_t)pointer, HOST_REGISTERED);
}

API cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *pointer, unsigned flags)
{
    ENTER(ENTRY_CONTEXT);
    REQUIRE(!flags && host_find((uintptr_t)pointer));
    return GIVE(address, (uintptr_t)pointer);
}

API cuMemHostGetFlags(unsigned *flags, void *pointer)
{
    ENTER(ENTRY_CONTEXT);
    const struct host_region *region = host_find((uintptr_t)pointer);
    REQUIRE(region);
    return GIVE(flags, region->flags | CU_MEMHOSTALLOC_DEVICEMAP);
}

/* Managed memory never moves, so a hint needs only to be valid. */
static CUresult check_hint(CUdeviceptr address, size_t size)
{
    const struct host_region *region = host_find(address);
    REQUIRE(region && region->kind == HOST_MANAGED && range_covers(&region->range, address, size));
    return CUDA_SUCCESS;
}

DEFINE(cuMemAdvise, ENTRY_CONTEXT,
       (CUdeviceptr address, size_t size, CUmem_advise advice, CUdevice place),
       ((void)advice, (void)place, check_hint(address, size)))
DEFINE(cuMemAdvise_v2, ENTRY_CONTEXT,
       (CUdeviceptr address, size_t size, CUmem_advise advice, CUmemLocation place),
       ((void)advice, (void)place, check_hint(address, size)))
DEFINE_PTSZ(cuMemPrefetchAsync, ENTRY_PLAIN,
            (CUdeviceptr address, size_t size, CUdevice place, CUstream stream),
            ((void)place, stream_use(&stream) ?: check_hint(address, size)))
DEFINE_PTSZ(cuMemPrefetchAsync_v2, ENTRY_PLAIN,
            (CUdeviceptr address, size_t size, CUmemLocation place, unsigned flags,
             CUstream stream),
            ((void)place, (void)flags, stream_use(&stream) ?: check_hint(address, size)))
