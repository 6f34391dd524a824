"""Allocates from the stream-ordered pool with CuPy, on two streams, and trims it."""

import os

os.environ["CUPY_ACCELERATORS"] = ""  # CUB's reductions are slow to compile

import cupy
import numpy as np
import rounds

pool = cupy.cuda.MemoryAsyncPool()
cupy.cuda.set_allocator(pool.malloc)
streams = [cupy.cuda.Stream.null, cupy.cuda.Stream(non_blocking=True)]
state = cupy.arange(rounds.WORDS, dtype=cupy.uint32)
for number in rounds.until_input_ends():
    with streams[number % 2]:
        # An array is freed on the stream that made it, so it must outlive its use on this one.
        old, state = state, state * np.uint32(rounds.FACTOR) + np.uint32(rounds.INCREMENT)
        rounds.record(state.reshape(rounds.PAGES, -1).sum(axis=1, dtype=cupy.uint32).get())
        del old
        if number % 4 == 3:
            pool.free_all_blocks()
    assert pool.used_bytes() >= rounds.STATE_BYTES
del state  # while its stream exists
