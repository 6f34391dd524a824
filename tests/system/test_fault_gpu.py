"""A GPU that falls off the bus affects only its own tenants, and they get errors, not a hang."""

import signal

import pytest
from faults import alternate, await_stop
from harness import COTENANT, MIB

SIZE = 24 * MIB  # fits once, not twice
LOST, SOUND = 0, 1


@pytest.fixture
def machine(simulate):
    return simulate(gpus=2, memory="64M")


def holder(machine, *gpus, **how):
    tenant = machine.workload(gpu=gpus[0], **how)
    for gpu in gpus:
        tenant.ask("context", gpu)
        tenant.hold(SIZE)
    return tenant


def check_failed(machine, tenant):
    """Its open command ends in the driver's error."""
    machine.wait_until(tenant.child.has_line, "the error")
    tenant.child.wait()
    assert tenant.child.returncode >= 0, "it crashed"
    assert '"status": 0' not in tenant.child.stdout.splitlines()[-1]


def check_shared(machine, *tenants):
    alternate(*tenants, rounds=1)
    for tenant in tenants:
        holdings = machine.tenant(tenant.pid)["gpus"]
        assert not any(holding["spilled_bytes"] for holding in holdings)


def test_the_other_gpu_is_shared_as_before(machine):
    _resident, first, second = (holder(machine, gpu) for gpu in (LOST, SOUND, SOUND))
    machine.lose_gpu(LOST)
    lost, sound = machine.status()["gpus"]
    assert lost["free_bytes"] is None and sound["free_bytes"] > 0
    assert "GPU 0 is lost" in machine.cli("status").stdout
    newcomer = holder(machine, 0)  # the only one that it sees
    assert machine.tenant(newcomer.pid)["uuid"] == sound["uuid"]
    check_shared(machine, first, second, newcomer)


def test_a_new_daemon_manages_the_other_gpu_under_its_old_index(machine):
    _resident, first, second = (holder(machine, gpu) for gpu in (LOST, SOUND, SOUND))
    machine.lose_gpu(LOST)
    machine.end_daemon(signal.SIGKILL)
    check_shared(machine, first, second)
    assert [gpu["index"] for gpu in machine.status()["gpus"]] == [SOUND]


@pytest.mark.parametrize("command", ["touch", f"alloc {SIZE // 2}"])
def test_its_tenants_get_an_error(machine, command):
    swapped, resident = holder(machine, LOST), holder(machine, LOST)
    machine.lose_gpu(LOST)
    for tenant in swapped, resident:
        tenant.send(command)
        machine.wait_until(tenant.child.has_line, "the error")
        assert '"status": 0' not in tenant.child.read_line()


def test_a_waiter_gets_an_error(machine):
    waiter, hung = holder(machine, LOST), holder(machine, LOST)
    hung.ask("hang")
    waiter.send("touch")
    machine.wait_until(lambda: machine.tenant(waiter.pid)["state"] == "waiting", "it to wait")
    machine.lose_gpu(LOST)
    check_failed(machine, waiter)


def test_a_tenant_on_both_gives_way_on_the_other(machine):
    _both = holder(machine, LOST, SOUND)
    neighbour = machine.workload(gpu=SOUND)
    machine.lose_gpu(LOST)
    neighbour.hold(SIZE)
    check_shared(machine, neighbour)


def test_a_waiter_for_both_holds_nobody_up(machine):
    both, _resident = holder(machine, LOST, SOUND), holder(machine, LOST)
    first, second = holder(machine, SOUND), holder(machine, SOUND)
    machine.lose_gpu(LOST)
    both.send("touch")
    check_shared(machine, first, second)
    check_failed(machine, both)


def test_a_rank_on_it_does_not_hold_its_gang_up(machine):
    gang = {"options": ["--gang", "pair"]}
    _doomed, mate = holder(machine, LOST, **gang), holder(machine, SOUND, **gang)
    _resident, neighbour = holder(machine, LOST), holder(machine, SOUND)
    machine.lose_gpu(LOST)
    check_shared(machine, mate, neighbour)


def test_nobody_is_moved_onto_it(machine):
    tenant = holder(machine, SOUND)
    machine.lose_gpu(LOST)
    assert machine.cli("move", tenant.pid, "--to", LOST, check=False).returncode == 1
    check_shared(machine, tenant)


def test_a_parked_tenant_of_the_other_gpu_wakes(machine):
    tenant = holder(machine, SOUND)
    machine.cli("park", tenant.pid)
    assert machine.tenant(tenant.pid)["state"] == "parked"
    machine.lose_gpu(LOST)
    check_shared(machine, tenant)


def test_a_move_whose_target_is_lost_midway_goes_back(machine):
    tenant = holder(machine, SOUND, env={"COTENANT_SIM_SIGNAL": "cuCheckpointProcessLock:1:STOP"})
    move = machine.spawn(COTENANT, "move", tenant.pid, "--to", LOST)
    await_stop(machine, tenant)
    machine.lose_gpu(LOST)
    tenant.child.signal(signal.SIGCONT)
    assert move.wait() == 1
    check_shared(machine, tenant)
