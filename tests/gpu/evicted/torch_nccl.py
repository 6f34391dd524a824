"""Runs NCCL's collectives in a group of one rank."""

import os

os.environ["NCCL_SOCKET_IFNAME"] = "lo"
os.environ["NCCL_IB_DISABLE"] = "1"
os.environ["NCCL_RAS_ENABLE"] = "0"  # it listens on a fixed port

import rounds
import tensors
import torch
from torch import distributed

torch.manual_seed(1)
state = tensors.new_state()
distributed.init_process_group(
    "nccl", store=distributed.HashStore(), rank=0, world_size=1, device_id=state.device
)
for _ in rounds.until_input_ends():
    gradient = torch.randn(1 << 16, device="cuda")
    expected = gradient.clone()
    # With one rank, a sum is a no-op, but an average launches a kernel.
    distributed.all_reduce(gradient, distributed.ReduceOp.AVG)
    assert torch.equal(gradient, expected)
    distributed.all_reduce(tensors.advance(state))
    gathered = torch.empty_like(state)
    distributed.all_gather_into_tensor(gathered, state)
    state = gathered
    tensors.record(gradient)
    tensors.record_state(state)
distributed.destroy_process_group()
