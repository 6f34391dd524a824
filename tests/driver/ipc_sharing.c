/* Two processes see each other's writes. The memory is fixed only while it is open. */
#include "support/gpu.h"
#include "support/self.h"
#include "support/shared_buffer.h"
#include "support/sibling.h"

#include <string.h>

static CUdeviceptr buffer;

static void exchange(void)
{
    SIBLING(take_siblings_turn);
    take_turn(buffer);
    SIBLING(take_siblings_turn);
    take_turn(buffer);
}

static void offer(size_t size)
{
    shared.size = size;
    buffer = gpu_alloc(size);
    gpu_fill(buffer, size, ++shared.seed);
    MUST(cuIpcGetMemHandle(&shared.handle, buffer));
}

/* The exporter hears of a close a moment later. */
static void check_moves_again(void)
{
    uint64_t deadline = clock_now() + 3 * SECOND;
    do
        self_evict_unchecked();
    while (self_status().resident && clock_now() < deadline);
    self_check_swapped();
    CHECK(gpu_holds(buffer, shared.size, shared.seed));
}

static void share(size_t size)
{
    check_case("%zu bytes, opened while swapped", size);
    offer(size);
    self_evict();
    SIBLING(open_it);
    exchange();
    SELF_EXPECT(resident, round_up(size, PAGE_BYTES));

    check_case("%zu bytes, opened twice and closed once", size);
    SIBLING(open_it);
    SIBLING(close_it);
    exchange();

    check_case("%zu bytes, closed", size);
    SIBLING(close_it);
    check_moves_again();

    check_case("%zu bytes, opened again", size);
    SIBLING(open_it);
    exchange();
    SIBLING(close_it);

    check_case("%zu bytes, the address is used again", size);
    CUipcMemHandle old = shared.handle;
    OK(cuMemFree(buffer));
    offer(size);
    CHECK(memcmp(&old, &shared.handle, sizeof(old)) != 0);
    SIBLING(open_it);
    exchange();
    SIBLING(close_it);
    OK(cuMemFree(buffer));
    SELF_EXPECT(allocated, 0);
}

int main(int argc, char **argv)
{
    (void)argv;
    sibling_init(argc, &shared, sizeof(shared));
    sibling_start();
    MUST(gpu_open(0));
    share(1000);
    share(gpu.large);

    check_case("the importer is killed");
    CUdeviceptr unshared = gpu_alloc(gpu.large);
    gpu_fill(unshared, gpu.large, 0);
    offer(gpu.large);
    SIBLING(open_it);
    exchange();
    SELF_EXPECT(swapped, gpu.large);
    sibling_kill();
    check_moves_again();
    CHECK(gpu_holds(unshared, gpu.large, 0));
    check_finish();
}
