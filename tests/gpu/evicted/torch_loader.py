"""Trains from a DataLoader that pins its batches, and forks new workers for each epoch."""

import rounds
import tensors
import torch
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(1)
state = tensors.new_state()
model = torch.nn.Linear(256, 8).cuda()
loader = DataLoader(
    TensorDataset(torch.randn(256, 256), torch.randn(256, 8)),
    batch_size=32,
    shuffle=True,
    num_workers=2,
    pin_memory=True,
    multiprocessing_context="fork",
)
for _ in rounds.until_input_ends():
    for batch in loader:
        assert batch[0].is_pinned()
        inputs, targets = (part.cuda(non_blocking=True) for part in batch)
        model.zero_grad()
        (model(inputs) - targets).square().mean().backward()
        with torch.no_grad():
            for parameter in model.parameters():
                parameter -= 0.01 * parameter.grad
        tensors.advance(state)
    tensors.record(*model.parameters())
    tensors.record_state(state)
