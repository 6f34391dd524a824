"""Trains VGG-16 with cudnn.benchmark, whose search makes the first step a spike.

The model and SGD are spelled out, since torchvision and torch.optim take seconds to import.
"""

import time

import torch
from torch import nn

BATCH = 128
STAGES = [[3, 64, 64], [64, 128, 128], [128, 256, 256, 256], [256, 512, 512, 512], [512] * 4]


def vgg16():
    layers = []
    for widths in STAGES:
        for i in range(1, len(widths)):
            layers += [nn.Conv2d(widths[i - 1], widths[i], 3, padding=1), nn.ReLU(inplace=True)]
        layers.append(nn.MaxPool2d(2))
    layers.append(nn.Flatten())
    for width in 512 * 7 * 7, 4096:
        layers += [nn.Linear(width, 4096), nn.ReLU(inplace=True), nn.Dropout()]
    return nn.Sequential(*layers, nn.Linear(4096, 1000))


torch.backends.cudnn.benchmark = True
with torch.device("cuda"):
    model = vgg16()
    images, labels = torch.randn(BATCH, 3, 224, 224), torch.randint(1000, (BATCH,))
momenta = [torch.zeros_like(weights) for weights in model.parameters()]


def step():
    model.zero_grad()
    torch.nn.functional.cross_entropy(model(images), labels).backward()
    with torch.no_grad():
        for weights, momentum in zip(model.parameters(), momenta, strict=True):
            weights.sub_(momentum.mul_(0.9).add_(weights.grad), alpha=1e-4)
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
# The later steps are the steady use once they fill most of the run's second half.
while time.monotonic() - began < 1.4 * first + 0.5:
    step()
show("later steps")
