"""Busy tenants run together when they fit, and take turns when they do not."""

import itertools
import statistics
import time

from harness import GIB, MIB


def two_tenants(machine, share):
    """Each holds that share of a card that is shrunk, to keep the test quick."""
    tenants = [machine.workload(), machine.workload()]
    card = 160 * MIB if machine.simulated else 4 * GIB
    machine.shrink(card)
    machine.cli("set", "--turn", "1s")
    for tenant in tenants:
        tenant.hold(int(share * card))
    return tenants


def spin(tenants, meanwhile):
    """Returns how long each stretch lasted in which only one tenant made progress."""
    for tenant in tenants:
        tenant.send("spin")
    meanwhile()
    for tenant in tenants:
        tenant.send("verify")
    progress = sorted((when, t.pid) for t in tenants for when in t.reply()["times"])
    for tenant in tenants:
        tenant.reply()
    starts = [next(run)[0] for _, run in itertools.groupby(progress, key=lambda mark: mark[1])]
    return [later - earlier for earlier, later in itertools.pairwise(starts)]


def test_two_that_fit_run_at_the_same_time(any_machine):
    tenants = two_tenants(any_machine, 0.4)
    # A slow machine gets longer to show the two interleaved.
    assert any(len(spin(tenants, lambda s=s: time.sleep(s))) >= 8 for s in (1, 3, 9))
    for tenant in tenants:
        figures = any_machine.tenant(tenant.pid)
        assert figures["evictions"] == 0
        assert figures["copied_out_bytes"] == figures["copied_in_bytes"] == 0
        assert figures["host_bytes"] == 0
        tenant.child.finish()


def test_two_that_do_not_fit_take_turn_after_turn(any_machine):
    tenants = two_tenants(any_machine, 0.6)

    def evictions():
        time.sleep(0.1)
        return [any_machine.tenant(tenant.pid)["evictions"] for tenant in tenants]

    before = evictions()

    def each_was_evicted_thrice():
        return all(now >= then + 3 for now, then in zip(evictions(), before, strict=True))

    turns = spin(tenants, lambda: any_machine.wait_until(each_was_evicted_thrice, "six turns"))
    print("turns:", *(f"{seconds:.2f}" for seconds in turns))
    assert len(turns) >= 4
    assert statistics.median(turns) > 0.5, "a busy tenant keeps the card for its turn"
    for tenant in tenants:
        tenant.child.finish()
