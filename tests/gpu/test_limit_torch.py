"""PyTorch, pynvml and nvidia-smi all take a job's limit for the card's size."""

import importlib.util
import json
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu

PROGRAM = Path(__file__).with_name("programs") / "torch_limit.py"
# In MiB: the figures are taken at different moments, and rounded differently.
SLACK = 64


def test_the_limit_is_the_card_and_passing_it_is_an_ordinary_error(real_machine):
    for package in "torch", "pynvml":
        if not importlib.util.find_spec(package):
            pytest.skip(f"needs {package}")
    job = real_machine.spawn(sys.executable, PROGRAM, cotenant=True, options=["--memory", "8G"])

    def take(gibibytes, total, refused):
        job.send(str(gibibytes))
        seen = json.loads(job.read_line(60))
        assert (seen["refused"], seen["intact"]) == (refused, True)
        for tool in "torch", "pynvml", "nvidia-smi":
            assert seen[tool][0] == total
            assert seen[tool] == pytest.approx(seen["torch"], abs=SLACK)
        return seen

    seen = take(6, 8192, refused=False)
    assert seen["properties"] == 8192
    assert 6144 < seen["nvidia-smi"][1] < 7680
    take(2, 8192, refused=True)

    real_machine.cli("set", job.pid, "--memory", "12G")
    take(2, 12288, refused=False)
    real_machine.cli("set", job.pid, "--memory", "4G")
    assert take(1, 4096, refused=True)["nvidia-smi"] == [4096, 4096, 0]
    job.finish()

    query = "nvidia-smi", "--id=0", "--query-gpu=memory.total", "--format=csv,noheader,nounits"
    assert int(real_machine.run(*query, cotenant=True, options=["--memory", "8G"]).stdout) == 8192
    assert real_machine.run(*query, cotenant=True).stdout == real_machine.run(*query).stdout
