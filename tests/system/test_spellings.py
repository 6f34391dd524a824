"""Every command and variable reads sizes and durations alike, and explains what it refuses."""

import json

import pytest
from harness import COTENANT, DAEMON, GIB, LIBRARY, MIB, PROGRAMS

SIZES = {
    **dict.fromkeys(["8G", "8g", "8Gi", "8GiB", "8GB", "8 GB", "8gib", " 8G\r\n"], 8 * GIB),
    "1.5G": 1536 * MIB,
    ".5G": 512 * MIB,
    "512M": 512 * MIB,
}
BAD_SIZES = {
    "8": "needs a unit",
    "1,5G": "comma",
    "0G": "more than zero",
    "-1G": "negative",
    "99999999999999999999G": "too large",
    "8 gigs": "unit",
}
DURATIONS = {"500ms": 0.5, "30s": 30, "10m": 600, "2h": 7200, "1h30m": 5400, "2H\r": 7200}
BAD_DURATIONS = {
    "30": "needs a unit",
    "1,5h": "comma",
    "0s": "more than zero",
    "-1s": "negative",
    "99999999999999999999h": "too large",
}


def total_seen(machine, **how):
    """The card's size as NVML gives it, and what was printed beside."""
    child = machine.spawn(PROGRAMS / "loader/nvml_opened", **how)
    child.send("0")
    return json.loads(child.finish().stdout)[0]["total"], child.stderr


def assert_refused(child, reason, example):
    assert (child.returncode, child.stdout) == (2, "")
    assert reason in child.stderr
    assert example in child.stderr


def test_a_limit_is_read_in_every_spelling(machine):
    tenant = machine.workload()
    card = tenant.ask("meminfo")["total"]
    for text, size in {**SIZES, "50%": card // 2}.items():
        variable = {"COTENANT_MEMORY": text}
        assert total_seen(machine, cotenant=True, options=["--memory", text]) == (size, "")
        assert total_seen(machine, cotenant=True, env=variable) == (size, "")
        assert total_seen(machine, env={**variable, "LD_PRELOAD": LIBRARY}) == (size, "")
        for typed, meant in ("100M", 100 * MIB), (text, size):
            machine.cli("set", tenant.pid, "--memory", typed)
            assert tenant.ask("meminfo")["total"] == meant


@pytest.mark.parametrize("text", BAD_SIZES)
def test_other_sizes_are_refused_with_a_reason_and_an_example(machine, text):
    commands = [
        ([COTENANT, "run", "--memory", text, "true"], {}),
        ([COTENANT, "run", "--host-memory", text, "true"], {}),
        ([COTENANT, "run", "true"], {"COTENANT_MEMORY": text}),
        ([COTENANT, "run", "true"], {"COTENANT_HOST_MEMORY": text}),
        ([COTENANT, "set", "train", "--memory", text], {}),
        ([DAEMON, "--host-memory", text], {}),
    ]
    if text != "0G":  # no reserve
        commands += [([COTENANT, "set", "--reserve", text], {}), ([DAEMON, "--reserve", text], {})]
    for argv, env in commands:
        assert_refused(machine.run(*argv, env=env, check=False), BAD_SIZES[text], "like 8G")

    # The library cannot end the program.
    total, warning = total_seen(machine, env={"COTENANT_MEMORY": text, "LD_PRELOAD": LIBRARY})
    assert total == 512 * MIB
    assert BAD_SIZES[text] in warning
    assert "like 8G" in warning


def test_a_turn_is_read_in_every_spelling(machine):
    for text, seconds in DURATIONS.items():
        machine.cli("set", "--turn", text)
        assert machine.status()["turn_seconds"] == seconds


def test_other_durations_are_refused_with_a_reason_and_an_example(machine):
    for text, reason in BAD_DURATIONS.items():
        for command in [COTENANT, "set"], [DAEMON]:
            assert_refused(machine.run(*command, "--turn", text, check=False), reason, "like 500ms")
