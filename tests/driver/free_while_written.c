/* cuMemFree waits for a kernel that has yet to write the buffer. */
#include "support/gpu.h"
#include "support/self.h"

int main(void)
{
    MUST(gpu_open(0));
    CUstream stream = gpu_stream();
    size_t sizes[] = {4 * KIB, gpu.large};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        check_case("%zu bytes", sizes[i]);
        CUdeviceptr buffer = gpu_alloc(sizes[i]);
        gpu_fill(buffer, sizes[i], 1);
        self_evict();
        OK(gpu_launch(gpu.delay, stream, buffer, 8, 150 * MILLISECOND));
        OK(gpu_launch(gpu.fill, stream, buffer, sizes[i], 2));
        OK(cuMemFree(buffer));
        OK(cuStreamQuery(stream));
        OK(cuStreamSynchronize(stream));
    }
    check_finish();
}
