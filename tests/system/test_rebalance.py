"""Tenants that take turns on one GPU are spread over two, if the daemon is told to."""

import json

import pytest
from harness import MIB, PROGRAMS

SIZE = 150 * MIB


@pytest.fixture
def machine(simulate):
    return simulate(memory="256M", gpus=2)


def cards(machine):
    """For each tenant, the GPUs on which it has resident memory."""
    return sorted(
        [holding["uuid"] for holding in tenant["gpus"] if holding["resident_bytes"] == SIZE]
        for tenant in machine.status()["tenants"]
    )


def start_rivals(machine):
    rivals = [machine.workload(), machine.workload()]
    for tenant in rivals:
        tenant.hold(SIZE)
    for tenant in rivals:
        tenant.send("spin")
    return rivals


@pytest.mark.parametrize("how", ["cotenantd", "set"])
def test_rivals_end_up_on_a_card_each(machine, how):
    if how == "cotenantd":
        machine.start_daemon("--rebalance")
    rivals = start_rivals(machine)
    if how == "set":
        machine.cli("set", "--rebalance", "on")
    apart = sorted([gpu["uuid"]] for gpu in machine.status()["gpus"])
    machine.wait_until(lambda: cards(machine) == apart, "a move")
    for tenant in rivals:
        tenant.stop_spinning()
    assert cards(machine) == apart


@pytest.mark.parametrize(
    ("words", "complaint"),
    [(["--rebalance", "maybe"], "on or off"), (["job", "--rebalance", "on"], "not a job's")],
)
def test_a_bad_setting_is_refused(machine, words, complaint):
    child = machine.cli("set", *words, check=False)
    assert child.returncode == 2
    assert complaint in child.stderr


def test_a_small_cluster_waits_less_for_the_same_work(machine):
    figures = json.loads(machine.run(PROGRAMS / "bench_cluster", 100, 20).stdout)
    assert len({strategy["ran"] for strategy in figures.values()}) == 1
    assert figures["round_robin"]["moves"] == figures["placement"]["moves"] == 0
    assert figures["rebalancing"]["moves"] > 0
    assert figures["rebalancing"]["waited"] < figures["round_robin"]["waited"] / 2
