"""Grows and shrinks expandable segments, which PyTorch maps itself."""

import os

os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"

import rounds
import tensors
import torch

state = tensors.new_state()
assert all(segment["is_expandable"] for segment in torch.cuda.memory_snapshot())
for number in rounds.until_input_ends():
    copies = [state + copy for copy in range(1 + number % 3)]
    grown = torch.cuda.memory_reserved()
    state = tensors.advance(copies[-1])
    del copies
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() < grown
    tensors.record_state(state)
