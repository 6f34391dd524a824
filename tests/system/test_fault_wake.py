"""A restore onto a full card would lose the tenant, so it is never tried."""

import signal

from faults import await_figures, await_stop, finish
from harness import MIB


def test_a_grant_that_went_stale_during_a_stop_is_not_trusted(simulate):
    machine = simulate(memory="128M")
    tenant = machine.workload(env={"COTENANT_LOG": "debug"})
    tenant.hold(8 * MIB)
    machine.cli("park", tenant.pid)
    foreign = machine.shrink(4 * MIB)
    tenant.send("verify")
    await_figures(machine, tenant, state="waiting")

    tenant.child.signal(signal.SIGSTOP)
    await_stop(machine, tenant)
    foreign.ask("free", 0)
    await_figures(machine, tenant, reason="its memory is coming back")
    foreign.ask("alloc", foreign.free_bytes() - 4 * MIB)
    tenant.child.signal(signal.SIGCONT)

    machine.wait_until(lambda: "OUT_OF_MEMORY" in tenant.child.stderr, "it to find the card full")
    foreign.child.finish()
    tenant.reply()
    finish(tenant)
