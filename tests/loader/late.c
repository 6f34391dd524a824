/* A library that starts CUDA in its constructor, after holding the loader's lock for a while. */
#include <cuda.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

extern atomic_bool in_constructor;

__attribute__((constructor)) static void begin(void)
{
    in_constructor = 1;
    usleep(300000);
    if (cuInit(0) != CUDA_SUCCESS)
        abort();
}
