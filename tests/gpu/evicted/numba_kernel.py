"""Launches a Numba kernel. Numba calls the driver itself, without the runtime."""

import numpy as np
import rounds
from numba import cuda
from rounds import FACTOR, INCREMENT

# numba-cuda 0.30 still looks for this alias, which NumPy 2.5 has dropped.
vars(np).setdefault("row_stack", np.vstack)

THREADS = 256
PAGE_WORDS = rounds.WORDS // rounds.PAGES


@cuda.jit
def advance(words, sums):
    page, thread = cuda.blockIdx.x, cuda.threadIdx.x
    total = 0
    for i in range(page * PAGE_WORDS + thread, (page + 1) * PAGE_WORDS, THREADS):
        words[i] = (words[i] * FACTOR + INCREMENT) & 0xFFFFFFFF
        total += words[i]
    sums[page, thread] = total


state = cuda.to_device(np.arange(rounds.WORDS, dtype=np.uint32))
for _ in rounds.until_input_ends():
    page_sums = cuda.device_array((rounds.PAGES, THREADS), dtype=np.int64)
    advance[rounds.PAGES, THREADS](state, page_sums)
    rounds.record(page_sums.copy_to_host())
