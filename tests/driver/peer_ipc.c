/* A process on another GPU opens a buffer, as ranks do, and both see each other's writes. */
#include "support/gpu.h"
#include "support/self.h"
#include "support/shared_buffer.h"
#include "support/sibling.h"

static void use_the_other_gpu(void)
{
    MUST(gpu_open(1));
}

static void share(size_t size)
{
    check_case("%zu bytes", size);
    CUdeviceptr buffer = gpu_alloc(shared.size = size);
    gpu_fill(buffer, size, ++shared.seed);
    MUST(cuIpcGetMemHandle(&shared.handle, buffer));
    self_evict();
    SIBLING(open_it);
    for (int round = 0; round < 2; round++) {
        SIBLING(take_siblings_turn);
        take_turn(buffer);
    }
    SIBLING(close_it);
    OK(cuMemFree(buffer));
}

int main(int argc, char **argv)
{
    (void)argv;
    sibling_init(argc, &shared, sizeof(shared));
    int gpus, possible = 0;
    MUST(gpu_open(0));
    MUST(cuDeviceGetCount(&gpus));
    if (gpus < 2 || !OK(cuDeviceCanAccessPeer(&possible, 1, 0)) || !possible)
        check_skip("needs two GPUs that can reach each other");
    sibling_start();
    SIBLING(use_the_other_gpu);
    share(1000);
    share(gpu.large);
    sibling_end();
    check_finish();
}
