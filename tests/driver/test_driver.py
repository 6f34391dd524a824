"""Runs each program of this folder four ways: simulated or real, with or without cotenant."""

from pathlib import Path

import pytest
from harness import COTENANT, PROGRAMS

NAMES = sorted(source.stem for source in Path(__file__).parent.glob("*.c"))
SKIPPED = 77


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("way", ["native", "managed"])
def test_program(any_machine, way, name):
    managed = way == "managed"
    env = {"COTENANT_BIN": COTENANT} if managed else {}
    child = any_machine.run(PROGRAMS / name, cotenant=managed, env=env, check=False)
    if child.returncode == SKIPPED:
        pytest.skip(child.stdout.splitlines()[-1])
    if child.returncode != 0:
        pytest.fail(f"exit status {child.returncode}\n{child.stderr}", pytrace=False)
    assert ("evicted" in child.stdout.splitlines()) == managed
