/* A child imports a handle that already holds data, however large, and outlives its maker's. */
#include "support/gpu.h"
#include "support/self.h"
#include "support/sibling.h"

#include <fcntl.h>
#include <unistd.h>

#define DESCRIPTOR CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR

static struct piece {
    size_t size;
    uint64_t seed;
    int descriptor;
    CUmemGenericAllocationHandle handle;
    CUdeviceptr in_parent, in_child;
} pieces[3];

static void import_all(void)
{
    for (struct piece *piece = pieces; piece < pieces + COUNT_OF(pieces); piece++) {
        CUmemGenericAllocationHandle handle;
        MUST(cuMemImportFromShareableHandle(&handle, (void *)(intptr_t)piece->descriptor,
                                            DESCRIPTOR));
        close(piece->descriptor);
        piece->in_child = gpu_map(handle, piece->size);
        OK(cuMemRelease(handle));
    }
}

static void take_turn(bool child)
{
    for (struct piece *piece = pieces; piece < pieces + COUNT_OF(pieces); piece++) {
        CUdeviceptr address = child ? piece->in_child : piece->in_parent;
        CHECK(gpu_holds(address, piece->size, piece->seed));
        gpu_fill(address, piece->size, piece->seed += COUNT_OF(pieces));
    }
    self_evict_unchecked();
}

static void take_childs_turn(void)
{
    take_turn(true);
}

static void export(struct piece *piece, size_t size, bool swapped)
{
    check_case("%zu bytes, swapped %d", size, swapped);
    CUmemAllocationProp properties = gpu_properties();
    properties.requestedHandleTypes = DESCRIPTOR;
    *piece = (struct piece){.size = size, .seed = (uint64_t)(piece - pieces)};
    MUST(cuMemCreate(&piece->handle, size, &properties, 0));
    piece->in_parent = gpu_map(piece->handle, size);
    CUdeviceptr alias = gpu_map(piece->handle, size);
    /* Still queued when the export comes. */
    OK(gpu_launch(gpu.delay, NULL, alias, 8, 20 * MILLISECOND));
    OK(gpu_launch(gpu.fill, NULL, alias, size, piece->seed));
    if (swapped) {
        self_evict_unchecked();
        SELF_EXPECT(swapped, size);
    }
    MUST(cuMemExportToShareableHandle(&piece->descriptor, piece->handle, DESCRIPTOR, 0));
    REQUIRE(fcntl(piece->descriptor, F_SETFD, 0) == 0);
    CHECK(gpu_holds(alias, size, piece->seed));
    gpu_unmap(alias, size);
}

int main(int argc, char **argv)
{
    (void)argv;
    sibling_init(argc, pieces, sizeof(pieces));
    MUST(gpu_open(0));
    /* Under cotenant, one of more than 8 extents is in pieces until its export. */
    size_t huge = 8 * scale_extent(gpu.total) + PAGE_BYTES;
    export(&pieces[0], gpu.large, true);
    export(&pieces[1], huge, true);
    export(&pieces[2], huge, false);
    SELF_EXPECT(allocated, gpu.large + 2 * huge);

    check_case("both write");
    sibling_start();
    SIBLING(import_all);
    for (int round = 0; round < 2; round++) {
        SIBLING(take_childs_turn);
        take_turn(false);
    }

    check_case("the maker lets go");
    for (struct piece *piece = pieces; piece < pieces + COUNT_OF(pieces); piece++) {
        close(piece->descriptor);
        gpu_unmap(piece->in_parent, piece->size);
        OK(cuMemRelease(piece->handle));
    }
    SIBLING(take_childs_turn);
    sibling_end();
    SELF_EXPECT(allocated, 0);
    check_finish();
}
