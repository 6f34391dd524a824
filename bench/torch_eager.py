"""A model so small that launches bound it. Each line `passes NANOSECONDS` runs a burst of it."""

import importlib
import json
import sys
import time

WIDTH = 64
LAYERS = 8
PASSES_A_STEP = 5


def main() -> None:
    torch = importlib.import_module("torch")
    torch.set_grad_enabled(False)
    model = torch.nn.Sequential()
    for _ in range(LAYERS):
        model.append(torch.nn.Linear(WIDTH, WIDTH))
        model.append(torch.nn.LayerNorm(WIDTH))
        model.append(torch.nn.ReLU())
    model.cuda()
    batch = torch.randn(32, WIDTH, device="cuda")

    def step() -> None:
        for _ in range(PASSES_A_STEP):
            model(batch)
        torch.cuda.synchronize()

    for _ in range(20):
        step()
    print("ready", flush=True)

    for line in sys.stdin:
        duration = int(line.split()[1])
        step()  # not timed: another process had the core and the GPU just before
        start, passes = time.monotonic_ns(), 0
        while (spent := time.monotonic_ns() - start) < duration or not passes:
            step()
            passes += PASSES_A_STEP
        print(json.dumps({"status": 0, "each": spent / passes / 1e9}), flush=True)


if __name__ == "__main__":
    main()
