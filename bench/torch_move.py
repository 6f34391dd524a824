"""Times model.cpu() and model.cuda() for a model of the given number of bytes."""

import importlib
import json
import sys
import time

LAYER_BYTES = 64 << 20


def main() -> None:
    torch = importlib.import_module("torch")
    size = int(sys.argv[1])
    model = torch.nn.ParameterList(
        torch.randn(min(LAYER_BYTES, size - done) // 4, device="cuda")
        for done in range(0, size, LAYER_BYTES)
    )
    torch.cuda.synchronize()
    start = time.perf_counter()
    model.cpu()
    torch.cuda.empty_cache()  # without this, nobody else could use the memory
    model.cuda()
    torch.cuda.synchronize()
    print(json.dumps({"both": time.perf_counter() - start}))


if __name__ == "__main__":
    main()
