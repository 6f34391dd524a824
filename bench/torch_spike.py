"""A job with a spike: read-only weights, then the spike, then steps in 70% of the card.

Usage: torch_spike.py CARD_BYTES none|emptied|cached SECONDS
"""

import importlib
import json
import statistics
import sys
import time

PIECE = 1 << 30
WEIGHTS, STATE, PEAK = 0.2, 0.5, 1.2


def main() -> None:
    torch = importlib.import_module("torch")
    card, spike, duration = int(sys.argv[1]), sys.argv[2], float(sys.argv[3])

    def pieces(part: float) -> list[object]:
        count = round(part * card / PIECE)
        return [torch.full((PIECE // 4,), 1.0 + i, device="cuda") for i in range(count)]

    weights = pieces(WEIGHTS)
    if spike != "none":
        pieces(PEAK - WEIGHTS)
    if spike == "emptied":
        torch.cuda.empty_cache()
    state = pieces(STATE)

    steps: list[float] = []
    began = time.monotonic()
    while time.monotonic() < began + duration:
        start = time.monotonic()
        read = sum(torch.amax(each) for each in weights)
        for each in state:
            torch.add(each, 1, out=each)
        if float(read) != len(weights) * (len(weights) + 1) / 2:
            sys.exit("the weights have changed")
        steps.append(time.monotonic() - start)
    for i, each in enumerate(state):
        if {float(end) for end in torch.aminmax(each)} != {1.0 + i + len(steps)}:
            sys.exit("the state is wrong")

    # The mean of the later half counts the pauses for scans; slow steps come before it.
    later = steps[len(steps) // 2 :]
    slow = [i for i, step in enumerate(steps) if step > 3 * statistics.median(later)]
    figures = {
        "step": statistics.fmean(later),
        "first_step": steps[0],
        "settled_after": sum(steps[: slow[-1] + 1]) if slow else 0,
        "peak_bytes": torch.cuda.max_memory_reserved(),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
