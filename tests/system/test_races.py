"""Runs the cases of races.c."""

import signal
import time

import pytest
from faults import await_stop
from harness import COTENANT, MIB, OUT_OF_MEMORY, PROGRAMS, is_sanitized, process_state

pytestmark = pytest.mark.tsan

RACES = PROGRAMS / "races"
DEINITIALIZED, DEVICE_UNAVAILABLE = 4, 46

signals_a_wait = pytest.mark.skipif(
    is_sanitized("tsan"), reason="ThreadSanitizer holds a signal back while its thread is in futex"
)


def exits_from_a_handler(machine):
    """The program does so on purpose. Races are still reported."""
    return {"TSAN_OPTIONS": f"{machine.env['TSAN_OPTIONS']}:report_signal_unsafe=0"}


@pytest.mark.parametrize("cotenant", [False, True], ids=["native", "managed"])
def test_memory_freed_during_a_capture_can_be_had_again(any_machine, cotenant):
    any_machine.run(RACES, "freed_during_a_capture", cotenant=cotenant)


@pytest.mark.parametrize("cotenant", [False, True], ids=["native", "managed"])
def test_frees_wait_for_their_own_work_and_let_captures_in(machine, cotenant):
    """Simulated only: on the real driver this took over 20 s, also without cotenant."""
    machine.run(RACES, "frees_and_captures", cotenant=cotenant)


@pytest.mark.parametrize("cotenant", [False, True], ids=["native", "managed"])
def test_a_free_holds_back_no_capture_on_another_gpu(simulate, cotenant):
    simulate(gpus=2).run(RACES, "free_beside_another_gpu", cotenant=cotenant)


@pytest.mark.parametrize("driver", [12020, 13000])
def test_a_probe_holds_back_no_capture(simulate, driver):
    machine = simulate(driver=driver)
    child = machine.spawn(RACES, "probed_before_a_capture", cotenant=True)
    child.read_line()
    machine.tenant(child.pid)
    child.finish()


def test_a_tenant_that_drains_for_its_own_reasons_is_not_stuck(machine):
    child = machine.spawn(RACES, "pinned_behind_long_work", cotenant=True)
    child.read_line()
    until = time.monotonic() + 14  # to the end of its drain of 8 s
    while time.monotonic() < until:
        assert machine.tenant(child.pid)["state"] == "running"
        time.sleep(0.25)
    child.finish()


def test_a_profiled_teardown_does_not_keep_its_tenant_from_parking(simulate):
    machine = simulate(memory="256M", link="50M")
    argv = ["profile", "--name", "ending", "--", RACES, "context_ended_while_parking"]
    child = machine.spawn(COTENANT, *argv)
    child.read_line()
    parking = machine.spawn(COTENANT, "park", "ending")
    machine.wait_until(lambda: machine.status()["tenants"][0]["copied_out_bytes"], "the eviction")
    child.send("")
    assert parking.wait() == 0 and "does not end" not in parking.stdout + parking.stderr
    assert "parked" in parking.stdout
    assert child.finish().stdout.split()[:2] == ["paused", "intact"]


def test_an_exit_handler_gets_its_turn_however_long_it_waits(simulate):
    machine = simulate(memory="128M")
    machine.cli("set", "--turn", "6s")  # longer than a tenant may be silent
    child = machine.spawn(RACES, "call_at_exit", cotenant=True)
    child.read_line()
    holder = machine.workload()
    holder.hold(75 * MIB)
    holder.send("spin")
    assert child.finish().stdout.split() == ["paused", "intact"]


def test_an_exit_handler_wakes_a_parked_tenant(simulate):
    machine = simulate(memory="128M")
    child = machine.spawn(RACES, "call_at_exit", cotenant=True)
    child.read_line()
    assert "parked" in machine.cli("park", child.pid).stdout
    assert child.finish().stdout.split() == ["paused", "intact"]


def test_a_free_at_exit_wakes_no_parked_tenant(machine):
    child = machine.spawn(RACES, "release_at_exit", cotenant=True)
    child.read_line()
    machine.cli("pause", child.pid)
    machine.cli("park", child.pid)
    assert child.finish().stdout.split() == ["paused", "0", "0"]


def test_one_refusal_at_exit_is_the_last(simulate):
    machine = simulate(gpus=2)
    child = machine.spawn(RACES, "refused_at_exit", cotenant=True)
    child.read_line()
    machine.cli("park", child.pid)
    machine.lose_gpu(0)
    assert child.finish().stdout.split() == ["paused", str(OUT_OF_MEMORY), str(DEINITIALIZED)]


def test_a_driver_that_has_ended_is_not_asked_twice(machine):
    env = {"COTENANT_SIM_FAIL": f"cuCheckpointProcessRestore:1:{DEINITIALIZED}"}
    child = machine.spawn(RACES, "refused_at_exit", cotenant=True, env=env)
    child.read_line()
    machine.cli("park", child.pid)
    assert child.finish().stdout.split() == ["paused", str(OUT_OF_MEMORY), str(DEINITIALIZED)]


@signals_a_wait
@pytest.mark.parametrize("how", ["evict", "park"])
def test_a_signal_handler_may_exit_while_its_thread_waits(machine, how):
    child = machine.spawn(RACES, "exit_from_a_signal", cotenant=True, env={"COTENANT_LOG": "debug"})
    child.read_line()
    machine.cli("pause", child.pid)
    machine.cli(how, child.pid)
    child.send("")
    machine.wait_until(lambda: machine.tenant(child.pid)["waited_seconds"] > 0.2, "its wait")
    waits = child.stderr.count("timeline wait")
    child.signal(signal.SIGTERM)
    machine.wait_until(lambda: child.stderr.count("timeline wait") > waits, "the handler's wait")
    machine.cli("resume", child.pid)
    assert child.finish().stdout.split() == ["paused", "intact"]


def paced(machine, case):
    machine.workload()
    how = {"cotenant": True, "options": ["--priority", "low"], "env": exits_from_a_handler(machine)}
    return machine.spawn(PROGRAMS / "paced", case, **how)


@pytest.mark.parametrize("case", ["context_awaits_launch", "context_ends_among_waiters"])
def test_pacing_does_not_hold_up_the_end_of_a_context(machine, case):
    paced(machine, case).finish()


@signals_a_wait
def test_a_signal_handler_may_save_results_while_its_thread_is_paced(machine):
    child = paced(machine, "exit_during_a_wait")
    child.read_line()
    time.sleep(0.2)
    child.signal(signal.SIGTERM)
    assert child.read_line() == "ending"
    machine.cli("evict", child.pid)
    child.send("")
    assert child.finish().stdout.split()[2:] == ["0", "intact"]


@pytest.mark.parametrize("call", ["cuMemCreate", "cuMemSetAccess", "cuMemRelease", "cuMemUnmap"])
@pytest.mark.parametrize("count", [20, 21])
def test_a_signal_handler_may_exit_from_inside_the_library(machine, call, count):
    env = {"COTENANT_SIM_SIGNAL": f"{call}:{count}:STOP", **exits_from_a_handler(machine)}
    child = machine.spawn(RACES, "exit_inside_a_call", cotenant=True, env=env)
    await_stop(machine, child)
    child.signal(signal.SIGTERM)
    child.signal(signal.SIGCONT)
    assert child.finish().stdout.split() == ["intact", "0", "0"]


def test_a_signal_handler_may_exit_while_its_thread_awaits_an_approval(machine):
    daemon = machine.start_daemon()
    how = {"options": ["--memory", "256M"], "env": exits_from_a_handler(machine)}
    child = machine.spawn(RACES, "exit_during_an_approval", cotenant=True, **how)
    child.read_line()
    daemon.signal(signal.SIGSTOP)
    await_stop(machine, daemon)
    child.send("")
    child.read_line()
    machine.wait_until(lambda: process_state(child.pid) == "S", "its wait")
    time.sleep(0.2)
    child.signal(signal.SIGTERM)
    daemon.signal(signal.SIGCONT)
    assert child.finish(15).stdout.split() == ["paused", "asking", "0"]


@signals_a_wait
@pytest.mark.parametrize("options", [[], ["--memory", "500M"]], ids=["memory", "an approval"])
def test_an_exit_handler_may_join_a_thread_that_is_in_line(machine, options):
    daemon = machine.start_daemon()
    child = machine.spawn(RACES, "exit_ahead_of_a_worker", cotenant=True, options=options)
    child.read_line()
    daemon.signal(signal.SIGSTOP)
    await_stop(machine, daemon)
    child.send("")
    time.sleep(1)
    child.signal(signal.SIGTERM)
    daemon.signal(signal.SIGCONT)
    assert child.finish(15).stdout.split() == ["paused", "0"]


def test_no_waking_goes_on_while_the_driver_ends(simulate):
    machine = simulate(memory="128M", link="100M")
    env = {"COTENANT_LOG": "debug"}
    child = machine.spawn(RACES, "woken_beside_the_exit", cotenant=True, env=env)
    child.read_line()
    machine.cli("park", child.pid)
    _, ends, after = child.finish().stderr.partition("the driver ends")
    assert ends and "timeline landed" not in after


def test_a_thread_that_comes_straight_back_after_a_refusal_is_served(machine):
    fault = f"cuCheckpointProcessRestore:1:{DEVICE_UNAVAILABLE}"
    env = {"COTENANT_SIM_FAIL": fault, "COTENANT_LOG": "debug"}
    child = machine.spawn(RACES, "refused_threads", cotenant=True, env=env)
    child.read_line()
    machine.cli("pause", child.pid)
    machine.cli("park", child.pid)
    child.send("")
    machine.wait_until(lambda: child.stderr.count("timeline wait") == 2, "both to wait")
    machine.cli("resume", child.pid)
    # With no status meanwhile: its probe would wake the agent.
    assert "cannot bring" in child.finish().stderr


def test_a_cancelled_thread_keeps_no_lock(machine):
    machine.cli("profile", "--", RACES, "cancelled_in_a_call")


@pytest.mark.parametrize("how", ["evict", "park"])
def test_a_hook_may_call_cuda_on_a_thread_of_the_library(machine, how):
    child = machine.spawn(PROGRAMS / "hooked", cotenant=True)
    child.read_line()
    machine.cli(how, child.pid)
    assert child.finish().stdout.split() == ["paused", "intact"]
