"""Keeps rewriting 60% of the card with CuPy."""

import cupy
import numpy as np
import steps

PAGES = steps.CHUNK_BYTES // steps.PAGE_BYTES
PAGE_WORDS = steps.PAGE_BYTES // 4

# One block a page: rewrites it, and adds its new words to the page's sum.
advance = cupy.RawKernel(
    """
    extern "C" __global__ void advance(unsigned *chunk, unsigned *sums, unsigned words,
                                       unsigned seed)
    {
        unsigned sum = 0;
        for (unsigned i = threadIdx.x; i < words; i += blockDim.x) {
            unsigned at = blockIdx.x * words + i;
            unsigned old = seed ? at * 2654435761u + seed : chunk[at];
            sum += chunk[at] = (old ^ old >> 15) * 1664525u + 1013904223u;
        }
        atomicAdd(&sums[blockIdx.x], sum);
    }
    """,
    "advance",
)


def rewrite(chunk, seed=0):
    advance((PAGES,), (1024,), (chunk, sums, np.uint32(PAGE_WORDS), np.uint32(seed)))
    steps.record(sums.get())


steps.pause("loaded")
count = steps.chunk_count(cupy.cuda.runtime.memGetInfo()[1])
sums = cupy.zeros(PAGES, dtype=cupy.uint32)
chunks = [cupy.empty(PAGES * PAGE_WORDS, dtype=cupy.uint32) for _ in range(count)]
for number, chunk in enumerate(chunks):
    rewrite(chunk, seed=number + 1)

for phase in range(steps.PHASES):
    steps.pause(f"phase {phase}")
    for chunk in chunks * 4:
        rewrite(chunk)
    corner = chunks[0][: 256 * 256].get() >> 29
    matrix = cupy.asarray(corner.astype(np.float32).reshape(256, 256))
    steps.record(cupy.dot(matrix, matrix).get())
steps.finish()
