/* A pitched allocation has the pitch that the driver would give, and all its rows. */
#include "support/gpu.h"
#include "support/self.h"

#include <stdio.h>

#define ROWS 1000

int main(void)
{
    MUST(gpu_open(0));
    CUdeviceptr buffer;
    size_t pitch, widths[] = {1, 100, 512, 513, 1025, 4000, 10000};
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        for (unsigned element = 4; element <= 16; element *= 4) {
            check_case("width %zu, element %u", widths[i], element);
            MUST(cuMemAllocPitch(&buffer, &pitch, widths[i], ROWS, element));
            printf("width %zu, element %u: pitch %zu\n", widths[i], element, pitch);
            EQUAL(pitch, round_up(widths[i], 512));
            EQUAL(buffer % 512, 0);
            gpu_fill(buffer, pitch * ROWS, i);
            self_evict();
            CHECK(gpu_holds(buffer, pitch * ROWS, i));
            OK(cuMemFree(buffer));
        }
    }
    check_case("misuse");
    EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemAllocPitch(&buffer, &pitch, 100, ROWS, 3));
    EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemAllocPitch(&buffer, &pitch, 0, ROWS, 4));
    EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemAllocPitch(&buffer, &pitch, 100, 0, 4));
    check_finish();
}
