/* Access rights, properties and ranges of the program's own mappings outlast a swap. */
#include "support/gpu.h"
#include "support/self.h"

static uint64_t access_at(CUdeviceptr address)
{
    CUmemLocation location = gpu_properties().location;
    unsigned long long flags = 99;
    OK(cuMemGetAccess(&flags, &location, address));
    return flags;
}

static void describe(CUmemGenericAllocationHandle handle, CUdeviceptr address)
{
    CUmemAllocationProp properties = {0};
    OK(cuMemGetAllocationPropertiesFromHandle(&properties, handle));
    EQUAL(properties.type, CU_MEM_ALLOCATION_TYPE_PINNED);
    EQUAL(properties.location.type, CU_MEM_LOCATION_TYPE_DEVICE);
    EQUAL(properties.location.id, gpu.device);
    EQUAL(properties.requestedHandleTypes, CU_MEM_HANDLE_TYPE_NONE);

    CUdeviceptr base = 0, inside = address + gpu.large - PAGE_BYTES;
    size_t size = 0;
    CUmemorytype type = 0;
    EQUAL(access_at(inside), CU_MEM_ACCESS_FLAGS_PROT_READ);
    OK(cuMemGetAddressRange(&base, &size, inside));
    EQUAL(base, address);
    EQUAL(size, gpu.large);
    OK(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, inside));
    EQUAL(type, CU_MEMORYTYPE_DEVICE);
}

int main(void)
{
    MUST(gpu_open(0));
    CUmemAllocationProp properties = gpu_properties();
    size_t granularity = 0;
    OK(cuMemGetAllocationGranularity(&granularity, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    EQUAL(granularity, PAGE_BYTES);

    check_case("no context");
    MUST(cuCtxSetCurrent(NULL));
    CUmemGenericAllocationHandle handle = gpu_create(gpu.large);
    MUST(cuCtxSetCurrent(gpu.context));

    check_case("no access");
    CUdeviceptr address = gpu_reserve(gpu.large);
    MUST(cuMemMap(address, gpu.large, 0, handle, 0));
    self_evict();
    EQUAL(access_at(address), CU_MEM_ACCESS_FLAGS_PROT_NONE);
    MUST(gpu_set_access(address, gpu.large, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
    gpu_fill(address, gpu.large, 1);

    check_case("read-only");
    MUST(gpu_set_access(address, gpu.large, CU_MEM_ACCESS_FLAGS_PROT_READ));
    describe(handle, address);
    self_evict();
    check_case("read-only, swapped");
    describe(handle, address);
    CHECK(gpu_holds(address, gpu.large, 1));
    check_case("read-only, back");
    describe(handle, address);

    check_case("made writable while swapped");
    self_evict();
    MUST(gpu_set_access(address, gpu.large, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
    gpu_fill(address, gpu.large, 2);
    CHECK(gpu_holds(address, gpu.large, 2));
    check_finish();
}
