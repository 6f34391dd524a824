"""Allocates from the stream-ordered pool. With the argument `graph`, also inside captures."""

import os
import sys

os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "backend:cudaMallocAsync"

import rounds
import tensors
import torch

CAPTURES = sys.argv[1:] == ["graph"]


def mix():
    """Allocates and frees two tensors."""
    small.copy_((small ^ (small >> 7)).mul_(rounds.FACTOR).add_(1))


state = tensors.new_state()
small = state[: 1 << 20].clone()
assert torch.cuda.get_allocator_backend() == "cudaMallocAsync"
side = torch.cuda.Stream()
for number in rounds.until_input_ends():
    state = tensors.advance(state.clone())
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        mix()
    torch.cuda.current_stream().wait_stream(side)
    if number % 4 == 3:
        torch.cuda.empty_cache()
    if CAPTURES:
        # The first graph lives through every eviction; the latest meets some as a capture.
        if number % 8 == 0:
            latest = torch.cuda.CUDAGraph()
            with torch.cuda.graph(latest):
                mix()
        if number == 0:
            first = latest
        first.replay()
        latest.replay()
    tensors.record_state(small)
    tensors.record_state(state)
