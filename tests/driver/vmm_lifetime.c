/* The program's own handle lives until its last mapping and its last reference are gone. */
#include "support/gpu.h"
#include "support/self.h"

static void mapped_twice_and_released_early(size_t size)
{
    check_case("mapped twice, released early");
    CUmemGenericAllocationHandle handle = gpu_create(size);
    CUdeviceptr first = gpu_map(handle, size), second = gpu_map(handle, size);
    OK(cuMemRelease(handle));
    SELF_EXPECT(allocated, size);
    gpu_fill(first, size, 1);
    self_evict();
    CHECK(gpu_holds(second, size, 1));
    gpu_fill(second, size, 2);
    CHECK(gpu_holds(first, size, 2));
    self_evict();
    gpu_unmap(first, size);
    SELF_EXPECT(allocated, size);
    CHECK(gpu_holds(second, size, 2));
    gpu_unmap(second, size);
    SELF_EXPECT(allocated, 0);
}

static void unmapped_with_data(size_t size)
{
    check_case("unmapped with data");
    CUmemGenericAllocationHandle handle = gpu_create(size);
    CUdeviceptr address = gpu_map(handle, size);
    gpu_fill(address, size, 3);
    OK(cuMemUnmap(address, size));
    self_evict();
    CUdeviceptr elsewhere = gpu_map(handle, size);
    CHECK(gpu_holds(elsewhere, size, 3));
    gpu_unmap(elsewhere, size);
    OK(cuMemRelease(handle));
    SELF_EXPECT(allocated, 0); /* the bare reservation costs nothing */
    OK(cuMemAddressFree(address, size));
}

static void retained(size_t size)
{
    check_case("retained");
    CUmemGenericAllocationHandle handle = gpu_create(size), again = 0;
    CUdeviceptr address = gpu_map(handle, size);
    gpu_fill(address, size, 4);
    self_evict();
    if (!OK(cuMemRetainAllocationHandle(&again, (void *)(address + size - 8))))
        return;
    EQUAL(again, handle);
    OK(cuMemRelease(handle));
    gpu_unmap(address, size);
    address = gpu_map(again, size);
    CHECK(gpu_holds(address, size, 4));
    gpu_unmap(address, size);
    OK(cuMemRelease(again));
    SELF_EXPECT(allocated, 0);
}

/* As PyTorch's expandable segments do it. */
static void side_by_side(size_t size)
{
    check_case("side by side");
    CUdeviceptr address = gpu_reserve(3 * size);
    for (size_t i = 0; i < 2; i++) {
        CUmemGenericAllocationHandle handle = gpu_create(size);
        MUST(cuMemMap(address + i * size, size, 0, handle, 0));
        OK(cuMemRelease(handle));
    }
    MUST(gpu_set_access(address, 2 * size, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
    gpu_fill(address, 2 * size, 5);
    self_evict();
    CHECK(gpu_holds(address, 2 * size, 5));
    OK(cuMemUnmap(address, 2 * size));
    OK(cuMemAddressFree(address, 3 * size));
    SELF_EXPECT(allocated, 0);
}

static void outliving_a_reset(size_t size)
{
    check_case("reset");
    CUdeviceptr address = gpu_map(gpu_create(size), size);
    gpu_fill(address, size, 6);
    self_evict();
    OK(cuDevicePrimaryCtxReset(gpu.device));
    MUST(gpu_open(0));
    CHECK(gpu_holds(address, size, 6));
}

int main(void)
{
    MUST(gpu_open(0));
    mapped_twice_and_released_early(gpu.large);
    unmapped_with_data(gpu.large);
    retained(gpu.large);
    side_by_side(gpu.large);
    outliving_a_reset(gpu.large);
    check_finish();
}
