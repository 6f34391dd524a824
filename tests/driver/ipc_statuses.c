/* Legacy IPC gives the driver's statuses, counts opens, and describes what was opened. */
#include "support/gpu.h"
#include "support/pointer.h"
#include "support/self.h"
#include "support/sibling.h"

#include <string.h>

#define INVALID CUDA_ERROR_INVALID_VALUE
#define LAZY CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS

static struct {
    CUipcMemHandle handle;
    size_t size;
} shared;

static void open_and_close(void)
{
    CUdeviceptr address, again;
    EXPECT(INVALID, cuIpcOpenMemHandle(&address, shared.handle, 0));
    EXPECT(INVALID, cuIpcOpenMemHandle(&address, (CUipcMemHandle){0}, LAZY));
    MUST(cuIpcOpenMemHandle(&address, shared.handle, LAZY));
    MUST(cuIpcOpenMemHandle(&again, shared.handle, LAZY));
    EQUAL(again, address);
    pointer_check(address + 8, (struct pointer_facts){
                                   .kind = POINTER_OPENED, .start = address, .size = shared.size});
    EXPECT(INVALID, cuMemFree(address));
    EXPECT(INVALID, cuIpcCloseMemHandle(address + 8));
    OK(cuIpcCloseMemHandle(address));
    CHECK(gpu_holds(address, shared.size, 1));
    OK(cuIpcCloseMemHandle(address));
    EXPECT(INVALID, cuIpcCloseMemHandle(address));
}

int main(int argc, char **argv)
{
    (void)argv;
    sibling_init(argc, &shared, sizeof(shared));
    sibling_start();
    MUST(gpu_open(0));
    gpu_alloc(1000); /* so that the small one is not at the start of its page */
    size_t sizes[] = {1000, gpu.large + MIB + 3};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        check_case("%zu bytes", sizes[i]);
        shared.size = sizes[i];
        CUdeviceptr refused, buffer = gpu_alloc(shared.size);
        gpu_fill(buffer, shared.size, 1);
        CUipcMemHandle of_interior;
        MUST(cuIpcGetMemHandle(&shared.handle, buffer));
        self_evict();
        OK(cuIpcGetMemHandle(&of_interior, buffer + 512));
        CHECK(memcmp(&of_interior, &shared.handle, sizeof(of_interior)) == 0);
        EXPECT(CUDA_ERROR_INVALID_CONTEXT, cuIpcOpenMemHandle(&refused, shared.handle, LAZY));
        EXPECT(INVALID, cuIpcCloseMemHandle(buffer));
        SIBLING(open_and_close);
        OK(cuMemFree(buffer));
    }
    sibling_end();
    check_finish();
}
