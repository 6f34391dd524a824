/* Misuse of the mapping calls gets the driver's statuses, whether swapped or not. */
#include "support/gpu.h"
#include "support/self.h"

#define INVALID CUDA_ERROR_INVALID_VALUE
#define READ_WRITE CU_MEM_ACCESS_FLAGS_PROT_READWRITE

/* The driver reserves more than it is asked for, so just past a reservation would not do. */
#define NEVER_RESERVED PAGE_BYTES

static CUmemGenericAllocationHandle handle;
static size_t size, part;
static bool swapped;

/* Each case has addresses of its own, so that an unexpected success spoils no other. */
static CUdeviceptr unmapped(void)
{
    CUdeviceptr address = gpu_reserve(2 * size);
    if (swapped)
        self_evict();
    return address;
}

static CUdeviceptr mapped(void)
{
    CUdeviceptr address = gpu_map(handle, size);
    if (swapped)
        self_evict();
    return address;
}

static void misuse_create(void)
{
    CUmemAllocationProp properties = gpu_properties();
    CUmemGenericAllocationHandle none;
    EXPECT(INVALID, cuMemCreate(&none, 0, &properties, 0));
    EXPECT(INVALID, cuMemCreate(&none, PAGE_BYTES + 4096, &properties, 0));
    EXPECT(INVALID, cuMemCreate(&none, PAGE_BYTES, &properties, 1));
    properties.type = CU_MEM_ALLOCATION_TYPE_INVALID;
    EXPECT(INVALID, cuMemCreate(&none, PAGE_BYTES, &properties, 0));
    properties = gpu_properties();
    properties.location.id = 99;
    EXPECT(CUDA_ERROR_INVALID_DEVICE, cuMemCreate(&none, PAGE_BYTES, &properties, 0));
}

static void misuse_map(void)
{
    EXPECT(CUDA_ERROR_NOT_SUPPORTED, cuMemMap(unmapped(), part, 0, handle, 0));
    EXPECT(CUDA_ERROR_NOT_SUPPORTED, cuMemMap(unmapped(), size - part, part, handle, 0));
    EXPECT(CUDA_ERROR_NOT_SUPPORTED, cuMemMap(unmapped(), size + PAGE_BYTES, 0, handle, 0));
    EXPECT(INVALID, cuMemMap(unmapped(), size, 0, handle, 1));
    EXPECT(INVALID, cuMemMap(unmapped() + 4096, size, 0, handle, 0));
    EXPECT(INVALID, cuMemMap(NEVER_RESERVED, size, 0, handle, 0));
    EXPECT(INVALID, cuMemMap(mapped(), size, 0, handle, 0));
}

static void misuse_mapping(void)
{
    CUmemGenericAllocationHandle none;
    EXPECT(INVALID, gpu_set_access(unmapped(), size, READ_WRITE));
    EXPECT(INVALID, gpu_set_access(mapped(), part, READ_WRITE));
    EXPECT(INVALID, gpu_set_access(mapped() + part, size - part, READ_WRITE));
    EXPECT(INVALID, cuMemUnmap(mapped(), part));
    EXPECT(INVALID, cuMemUnmap(mapped() + part, size - part));
    OK(cuMemUnmap(unmapped(), size));
    EXPECT(INVALID, cuMemRetainAllocationHandle(&none, (void *)unmapped()));
    EXPECT(INVALID, cuMemAddressFree(unmapped(), size));
    EXPECT(INVALID, cuMemAddressFree(mapped(), size));
    EXPECT(INVALID, cuMemFree(mapped()));
}

/* What backs cuMemAlloc is not the program's to change. */
static void misuse_allocation(void)
{
    CUmemGenericAllocationHandle none;
    CUdeviceptr buffer = gpu_alloc(size);
    gpu_fill(buffer, size, 2);
    if (swapped)
        self_evict();
    EXPECT(INVALID, cuMemRetainAllocationHandle(&none, (void *)buffer));
    EXPECT(INVALID, gpu_set_access(buffer, size, READ_WRITE));
    EXPECT(INVALID, cuMemUnmap(buffer, size));
    EXPECT(INVALID, cuMemAddressFree(buffer, size));
    CHECK(gpu_holds(buffer, size, 2));
    OK(cuMemFree(buffer));
}

int main(void)
{
    MUST(gpu_open(0));
    size = gpu.large;
    part = scale_extent(gpu.total); /* a boundary between extents must not show */
    handle = gpu_create(size);
    CUdeviceptr witness = gpu_map(handle, size);
    gpu_fill(witness, size, 1);
    misuse_create();
    for (int pass = 0; pass < (self_managed() ? 2 : 1); pass++) {
        swapped = pass;
        check_case(swapped ? "swapped" : "resident");
        misuse_map();
        misuse_mapping();
        CHECK(gpu_holds(witness, size, 1));
        misuse_allocation();
    }
    check_finish();
}
