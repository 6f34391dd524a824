"""Each GPU has a ledger of its own."""

import pytest
from harness import MIB


@pytest.fixture
def machine(simulate):
    return simulate(gpus=2)


def figures(machine, tenant, field):
    """One figure for each GPU of the machine."""
    holdings = {holding["uuid"]: holding[field] for holding in machine.tenant(tenant.pid)["gpus"]}
    return [holdings.get(gpu["uuid"], 0) for gpu in machine.status()["gpus"]]


def test_contention_on_one_leaves_the_other_alone(machine):
    apart, first, second = (machine.workload(gpu=gpu) for gpu in (0, 1, 1))
    for tenant in apart, first, second:
        tenant.hold(300 * MIB)
    assert figures(machine, apart, "resident_bytes") == [300 * MIB, 0]
    assert figures(machine, second, "resident_bytes") == [0, 300 * MIB]
    assert figures(machine, first, "swapped_bytes")[1] > 0
    for tenant in apart, first, second:
        tenant.ask("verify")
    assert machine.tenant(apart.pid)["evictions"] == 0


def test_a_tenant_on_both_loses_only_what_is_contested(machine):
    both = machine.workload(gpu=0)
    both.hold(100 * MIB)
    both.ask("context", 1)
    both.hold(300 * MIB)
    neighbour = machine.workload(gpu=1)
    neighbour.hold(300 * MIB)
    spared, contested = figures(machine, both, "swapped_bytes")
    assert spared == 0 < contested < 300 * MIB

    machine.evict(both.pid)
    assert figures(machine, both, "swapped_bytes") == [100 * MIB, 300 * MIB]
    both.ask("verify")
    neighbour.ask("verify")


@pytest.mark.parametrize("visible", ["1", "1,0", "{uuid}"])
def test_the_gpu_that_the_program_sees_is_charged(machine, visible):
    uuid = machine.status()["gpus"][1]["uuid"]
    tenant = machine.workload(env={"CUDA_VISIBLE_DEVICES": visible.format(uuid=uuid)})
    tenant.hold(20 * MIB)
    machine.evict(tenant.pid)
    assert figures(machine, tenant, "swapped_bytes") == [0, 20 * MIB]
    tenant.ask("verify")
