"""Runs a model that torch.compile has turned into Triton kernels and a CUDA graph."""

import rounds
import tensors
import torch
from torch import nn

replays = 0
replay = torch.cuda.CUDAGraph.replay


def counted_replay(graph):
    global replays
    replays += 1
    replay(graph)


torch.cuda.CUDAGraph.replay = counted_replay
torch.manual_seed(1)
torch.set_grad_enabled(False)
state = tensors.new_state()
# No reductions: the tuner picks their order of addition by the clock.
model = nn.Sequential(nn.Linear(256, 512), nn.GELU(), nn.Linear(512, 256), nn.Tanh()).cuda()
compiled = torch.compile(model, mode="reduce-overhead", fullgraph=True)
for _ in rounds.until_input_ends():
    torch.compiler.cudagraph_mark_step_begin()
    batch = torch.randn(64, 256, device="cuda")
    result = compiled(batch)
    assert torch.allclose(result, model(batch), atol=1e-3)
    tensors.record(result)
    tensors.record_state(tensors.advance(state))
assert replays, "torch.compile made no CUDA graph"
