"""Trains VGG-16 with cudnn.benchmark, whose search makes the first step the largest."""

import time

import torch
import torchvision

BATCH = 128

torch.backends.cudnn.benchmark = True
with torch.device("cuda"):
    model = torchvision.models.vgg16()
    images, labels = torch.randn(BATCH, 3, 224, 224), torch.randint(1000, (BATCH,))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)


def step():
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(images), labels).backward()
    optimizer.step()
    torch.cuda.synchronize()


def show(name):
    cuda = torch.cuda
    allocated, reserved = cuda.max_memory_allocated() >> 20, cuda.max_memory_reserved() >> 20
    print(f"{name}: PyTorch's peak is {allocated} MiB allocated, {reserved} MiB reserved")
    cuda.reset_peak_memory_stats()


began = time.monotonic()
step()
first = time.monotonic() - began
show(f"first step, {first:.1f} s")
while time.monotonic() - began < first + min(max(first, 2), 5):
    step()
show("later steps")
