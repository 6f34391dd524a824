"""For each line of input, tries to hold that many more GiB, and says what the card looks like."""

import json
import subprocess
import sys

import pynvml
import torch

MIB = 1 << 20


def nvidia_smi() -> list[int]:
    fields = "--query-gpu=memory.total,memory.used,memory.free"
    command = ["nvidia-smi", "--id=0", fields, "--format=csv,noheader,nounits"]
    return [int(word) for word in subprocess.check_output(command, text=True).split(",")]


def main() -> None:
    pynvml.nvmlInit()
    held = []
    for line in sys.stdin:
        refused = False
        try:
            held.append(torch.ones(int(line) << 30, dtype=torch.uint8, device="cuda"))
        except torch.OutOfMemoryError:
            refused = True
        # Summed on the host: above a lowered limit, the GPU has no room for a result.
        intact = all(tensor[-MIB:].cpu().sum().item() == MIB for tensor in held)
        free, total = torch.cuda.mem_get_info()
        nvml = pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(0))
        answer = {
            "refused": refused,
            "intact": intact,
            "properties": torch.cuda.get_device_properties(0).total_memory // MIB,
            "torch": [total // MIB, (total - free) // MIB, free // MIB],
            "pynvml": [nvml.total // MIB, nvml.used // MIB, nvml.free // MIB],
            "nvidia-smi": nvidia_smi(),
        }
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
