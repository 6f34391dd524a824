"""Captures a CUDA graph once, and replays it after each pause."""

import steps
import torch

steps.pause("loaded")
torch.manual_seed(1)
weights = torch.randn(2048, 2048, device="cuda") / 32
state = torch.randn(32768, 2048, device="cuda")


def step():
    state.copy_(torch.tanh(state @ weights) + 0.1 * torch.rand_like(state))


side = torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    step()
torch.cuda.synchronize()
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    step()

for phase in range(steps.PHASES):
    before = state[0].cpu()
    steps.pause(f"phase {phase}")
    for _ in range(3):
        graph.replay()
    assert not torch.equal(before, state[0].cpu())
    steps.record(state.view(torch.int64).sum(1).cpu().numpy())
steps.finish()
