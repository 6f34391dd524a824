"""Trains ResNet-18 for a moment."""

import time

import torch
import torchvision

with torch.device("cuda"):
    model = torchvision.models.resnet18()
    images, labels = torch.randn(64, 3, 224, 224), torch.randint(1000, (64,))
optimizer = torch.optim.Adam(model.parameters())
for _ in range(20):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(images), labels).backward()
    optimizer.step()
torch.cuda.synchronize()
print(f"PyTorch's peak is {torch.cuda.max_memory_allocated() >> 20} MiB allocated")
time.sleep(0.3)  # for whoever polls NVML
