/* The raw link: one copy of the given size out, in, and both at once. */
#include "measure.h"

#define ROUNDS 3

struct direction {
    CUstream stream;
    CUdeviceptr device;
    char *host;
};

static void measure(const char *name, size_t size, struct direction *out, struct direction *in)
{
    double seconds[ROUNDS];
    for (size_t round = 0; round < ROUNDS; round++) {
        uint64_t start = clock_now();
        if (out)
            MUST(cuMemcpyDtoHAsync(out->host, out->device, size, out->stream));
        if (in)
            MUST(cuMemcpyHtoDAsync(in->device, in->host, size, in->stream));
        MUST(cuCtxSynchronize());
        seconds[round] = measure_since(start);
    }
    measure_report(name, seconds, ROUNDS);
}

int main(int argc, char **argv)
{
    size_t size = measure_size_argument(argc, argv);
    MUST(gpu_open(0));
    struct direction out = {gpu_stream(), gpu_alloc(size), measure_host_buffer(size)};
    struct direction in = {gpu_stream(), gpu_alloc(size), measure_host_buffer(size)};
    measure("out", size, &out, NULL);
    measure("in", size, NULL, &in);
    measure("duplex", size, &out, &in);
    measure_finish();
}
