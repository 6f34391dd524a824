"""Trains embedding tables that take 60% of the card, and a network on top. Argument: a seed."""

import sys

import steps
import torch

WIDTH = 256
ROWS = steps.CHUNK_BYTES // (4 * WIDTH)
BATCH = 1024
STEPS_A_PHASE = 8
RATE = 0.05

steps.pause("loaded")
torch.manual_seed(int(sys.argv[1]))
count = steps.chunk_count(torch.cuda.get_device_properties(0).total_memory)
tables = [torch.randn(ROWS, WIDTH, device="cuda") for _ in range(count)]
model = torch.nn.Sequential(
    torch.nn.Linear(WIDTH, 2048), torch.nn.GELU(), torch.nn.Linear(2048, 10)
).cuda()


def train_step():
    # No row twice, so that the update below has one order.
    rows = torch.randperm(ROWS, device="cuda")[:BATCH]
    features = (sum(table[rows] for table in tables) / count**0.5).requires_grad_()
    labels = torch.nn.functional.one_hot(rows % 10, 10)
    loss = -(model(features).log_softmax(1) * labels).sum(1).mean()
    model.zero_grad()
    loss.backward()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter -= RATE * parameter.grad
        for table in tables:
            table.mul_(0.999)  # weight decay rewrites every word
            table.index_add_(0, rows, features.grad, alpha=-RATE)
    assert loss.isfinite()
    steps.record(loss.detach().cpu().numpy())


for phase in range(steps.PHASES):
    torch.cuda.synchronize()
    steps.pause(f"phase {phase}")
    for _ in range(STEPS_A_PHASE):
        train_step()

for table in tables:
    steps.record(table.view(torch.int64).view(-1, steps.PAGE_BYTES // 8).sum(1).cpu().numpy())
for parameter in model.parameters():
    steps.record(parameter.detach().cpu().numpy())
steps.finish()
