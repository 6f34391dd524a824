"""The commands of tests/system/compute_load.c that the benchmark uses, with bf16 matrix products.

On an H100 the training's take about 0.4 ms. An answer takes about 10 ms. It is 50 smaller
products, or it reads 4 GiB of weights several times for a small batch, as generating text does.

Usage: torch_compute.py products|weights
"""

import functools
import importlib
import json
import random
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

torch = importlib.import_module("torch")

TRAINING_WIDTH, SERVER_WIDTH = 5120, 4096
PRODUCTS_AHEAD = PRODUCTS_AN_ANSWER = 50
LAYERS, LAYER_SHAPE, BATCH, PASSES = 16, (8192, 16384), 32, 8


def normal(rows: int, columns: int) -> Any:
    return torch.randn(rows, columns, device="cuda", dtype=torch.bfloat16)


def square(width: int) -> Any:
    return normal(width, width)


class Training(threading.Thread):
    def __init__(self) -> None:
        super().__init__()
        self.running, self.progress = True, {"work": 0.0, "at": time.monotonic()}

    def run(self) -> None:
        matrix = square(TRAINING_WIDTH)
        while self.running:
            for _ in range(PRODUCTS_AHEAD):
                matrix @ matrix
            torch.cuda.synchronize()
            self.progress = {"work": self.progress["work"] + 1, "at": time.monotonic()}


@functools.cache
def answerer() -> Callable[[], object]:
    if sys.argv[1] == "products":
        matrix = square(SERVER_WIDTH)
        product = torch.empty_like(matrix)
        return lambda: [torch.mm(matrix, matrix, out=product) for _ in range(PRODUCTS_AN_ANSWER)]
    layers = [normal(*LAYER_SHAPE) for _ in range(LAYERS)] * PASSES
    batch, result = normal(BATCH, LAYER_SHAPE[0]), normal(BATCH, LAYER_SHAPE[1])
    return lambda: [torch.mm(batch, layer, out=result) for layer in layers]


def serve(requests: int, pause: int) -> dict[str, Any]:
    answer = answerer()
    draws, latencies, began = random.Random(1), [], time.monotonic()
    for _ in range(requests):
        time.sleep(draws.uniform(0, 2 * pause / 1e6))
        asked = time.monotonic()
        answer()
        torch.cuda.synchronize()
        latencies.append(time.monotonic() - asked)
    return {"latencies": latencies, "spent": time.monotonic() - began}


def main() -> None:
    matrix, training = square(SERVER_WIDTH), Training()
    (matrix @ matrix).sum().item()
    for line in sys.stdin:
        verb, *numbers = line.split()
        answer: dict[str, Any] = {}
        if verb == "train":
            training = Training()
            training.start()
        elif verb == "stop":
            training.running = False
            training.join()
        elif verb == "progress":
            answer = training.progress
        else:
            answer = serve(*map(int, numbers[-2:]))
        print(json.dumps({**answer, "status": 0}), flush=True)
    training.running = False


if __name__ == "__main__":
    main()
