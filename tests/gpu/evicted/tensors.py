"""The state of rounds.py, for the PyTorch programs."""

import rounds
import torch


def new_state():
    return torch.arange(rounds.WORDS, dtype=torch.int32, device="cuda")


def advance(state):
    """Rewrites it in place."""
    return state.mul_(rounds.FACTOR).add_(rounds.INCREMENT)


def page_sums(state):
    return state.view(torch.int64).view(-1, rounds.PAGE_BYTES // 8).sum(1).cpu().numpy()


def record(*tensors):
    for tensor in tensors:
        rounds.record(tensor.detach().cpu().numpy())


def record_state(state):
    rounds.record(page_sums(state))
