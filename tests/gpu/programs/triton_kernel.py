"""Launches a Triton kernel, whose launcher links to the driver itself, after each pause."""

import steps
import torch
import triton
import triton.language as tl

SIZE = 1 << 26
BLOCK = 1024


@triton.jit
def mix(state, other, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(state + offsets, tl.sin(tl.load(state + offsets)) + tl.load(other + offsets))


steps.pause("loaded")
torch.manual_seed(1)
state, other = torch.randn(SIZE, device="cuda"), torch.randn(SIZE, device="cuda")
for phase in range(steps.PHASES):
    expected = (torch.sin(state[-BLOCK:]) + other[-BLOCK:]).cpu()
    steps.pause(f"phase {phase}")
    mix[(SIZE // BLOCK,)](state, other, BLOCK=BLOCK)
    assert torch.allclose(state[-BLOCK:].cpu(), expected, atol=1e-3)
    steps.record(state.view(torch.int64).view(-1, BLOCK).sum(1).cpu().numpy())
steps.finish()
