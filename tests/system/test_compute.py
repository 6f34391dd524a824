"""Priorities, caps and shares on compute. The benchmark and tests/unit/compute judge their accuracy.

A loaded machine can spoil any one stretch of time, so a test looks until it has seen a good one.
"""

import signal
import time
import types
from pathlib import Path

import pytest
from containers import container
from faults import User, await_figures, await_stop, finish, with_no_daemon_to_start
from harness import COTENANT, LIBRARY, MIB, PROGRAMS, Workload, threads
from loads import Load, parts, start_load
from test_containers import docker_args
from test_job_settings import meeting_ranks

ALICE, BOB = 61001, 61002
HIGH, LOW = ("--priority", "high"), ("--priority", "low")
KERNEL = 10_000  # microseconds


def beacons(tenant):
    """The permissions of those that it has mapped."""
    lines = Path(f"/proc/{tenant.pid}/maps").read_text().splitlines()
    return sorted(line.split()[1] for line in lines if "cotenant-beacon" in line)


def training(machine, *options, verb="train", **how):
    load = start_load(machine, *options, **how)
    load.ask(verb, KERNEL, 1)
    return load


def users_training(user, *options, prefix=()):
    program = user.build / "bin/compute_load"
    child = user.machine.spawn(*user.command, "run", *options, "--", *prefix, program)
    load = Load(child, user.machine.timeout)
    load.ask("train", KERNEL, 1)
    return load


def busy_server(machine):
    """Its kernel runs until `release`, with no further call to show that. It comes last."""
    server = machine.workload(options=HIGH)
    server.ask("hang")
    return server


def await_part(machine, load, least, most, seconds=0.5):
    seen = []

    def fits():
        seen.extend(parts(load, seconds=seconds))
        return least <= seen[-1] <= most

    try:
        machine.wait_until(fits, f"a part from {least} to {most}")
    except TimeoutError as error:
        raise AssertionError(f"{error}; it had {seen}") from None


def await_progress(machine, load):
    before = load.work()
    machine.wait_until(lambda: load.work() > before, "progress")


def await_hold(machine, low, high):
    await_figures(machine, low, held_back="priority", held_back_for=[high.pid])


def test_one_alone_and_equals_are_not_paced(any_machine):
    loads = [training(any_machine, *HIGH) for _ in range(2)]
    for load in loads:
        any_machine.wait_until(lambda load=load: load.ask("progress")["queued"] > 0.1, "a queue")
        await_figures(any_machine, load, held_back=None, held_back_for=[], held_back_seconds=0)
        assert not beacons(load)
        assert "cotenant-pace" not in {thread["Name"] for thread in threads(load.pid)}
        load.ask("stop")


def test_a_priority_does_not_reach_to_another_card(two_gpus):
    low, server = start_load(two_gpus, *LOW), two_gpus.workload(gpu=1, options=HIGH)
    server.ask("hang")
    low.ask("train", KERNEL, 1)
    two_gpus.wait_until(lambda: low.ask("progress")["queued"] > 0.1, "a long queue")
    await_figures(two_gpus, low, held_back_seconds=0)
    server.ask("release")


@pytest.mark.tsan
@pytest.mark.parametrize("verb", ["train", "replay"])
def test_a_low_tenant_is_held_while_a_high_one_has_work_but_not_starved(any_machine, verb):
    low, server = training(any_machine, *LOW, verb=verb), busy_server(any_machine)
    await_hold(any_machine, low, server)
    await_part(any_machine, low, 0, 0)
    await_progress(any_machine, low)
    server.ask("release")
    await_figures(any_machine, low, held_back=None, held_back_for=[])
    assert any_machine.tenant(low.pid)["held_back_seconds"] > 0.25
    await_figures(any_machine, server, held_back=None, held_back_seconds=0)
    low.ask("stop")


def test_little_is_in_flight_from_the_first_launch_while_a_higher_tenant_is_present(any_machine):
    server, low = any_machine.workload(), any_machine.workload(options=LOW)
    assert low.ask("queue", 40)["pending"] <= 4
    finish(server)
    any_machine.wait_until(lambda: low.ask("queue", 40)["pending"] > 20, "a long queue again")
    assert beacons(low) == ["rw-s"]
    daemon = types.SimpleNamespace(pid=any_machine.status()["daemon_pid"])
    any_machine.wait_until(lambda: not beacons(daemon), "the daemon to let go of all")
    any_machine.workload()
    any_machine.wait_until(lambda: low.ask("queue", 40)["pending"] <= 4, "a short queue again")


def test_a_timeout_lifts_the_bound_only_until_the_program_has_waited_for_its_work(machine):
    machine.workload()
    low = start_load(machine, *LOW)
    low.ask("serve", 1_200_000, 2, 1, 1, 0)  # its third launch waits in vain
    low.ask("train", KERNEL, 1)
    while (progress := low.ask("progress"))["work"] < 0.3:
        assert progress["queued"] < 0.1


@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGSTOP])
def test_one_that_dies_or_stops_with_its_signal_raised_holds_nobody_up(machine, end):
    low, server = training(machine, *LOW), busy_server(machine)
    await_hold(machine, low, server)
    daemon = machine.status()["daemon_pid"]
    machine.run("kill", "-STOP", daemon)  # so it is not the daemon that frees it
    try:
        server.child.signal(end)
        await_part(machine, low, 0.3, 1.1)
    finally:
        machine.run("kill", "-CONT", daemon)


def test_the_signal_needs_no_daemon_and_the_next_daemon_takes_over(machine):
    daemon = machine.start_daemon()
    server = machine.workload(**with_no_daemon_to_start(machine, COTENANT_PRIORITY="high"))
    low = training(machine, **with_no_daemon_to_start(machine))
    machine.wait_until(lambda: beacons(low) == ["r--s", "rw-s"], "the server's beacon")
    daemon.signal(signal.SIGKILL)
    daemon.wait()
    server.ask("hang")
    await_part(machine, low, 0, 0)
    machine.start_daemon()
    await_hold(machine, low, server)
    assert beacons(low) == ["r--s", "rw-s"]


def test_a_priority_that_is_set_later_applies(machine):
    server, other = machine.workload(), training(machine)
    machine.cli("set", server.pid, *HIGH)
    machine.wait_until(lambda: len(beacons(server)) == 2, "its duties")
    server.ask("hang")
    await_hold(machine, other, server)
    machine.cli("set", other.pid, *HIGH)
    await_figures(machine, other, held_back=None)


def test_the_signal_reaches_a_container(machine):
    launcher = container(machine, docker_args(machine, *LOW))
    low = training(machine, cotenant=False, launcher=launcher)
    low.pid = machine.status()["tenants"][0]["pid"]
    await_hold(machine, low, busy_server(machine))


def test_only_the_administrator_ranks_one_users_compute_above_anothers(machine):
    alice, bob = User(machine, ALICE), User(machine, BOB)
    machine.start_daemon()
    other = users_training(bob)
    server = alice.workload(*HIGH)
    server.ask("hang")
    await_part(machine, other, 0.3, 1.1)
    await_figures(machine, other, held_back_seconds=0)
    server.ask("release")
    machine.cli("set", server.pid, *HIGH)
    machine.wait_until(lambda: len(beacons(server)) == 2, "its duties")
    server.ask("hang")
    await_hold(machine, other, server)


def test_more_processes_gain_a_user_nothing(machine):
    alice, bob = User(machine, ALICE), User(machine, BOB)
    machine.start_daemon()
    one, many = users_training(alice), [users_training(bob) for _ in range(4)]

    def is_even():
        own, *others = parts(one, *many, seconds=1)
        return all(others) and 0.7 < own / sum(others) < 1.4  # the card alone gives 0.25

    machine.wait_until(is_even, "even parts")
    await_figures(machine, many[0], held_back="share", held_back_for=[one.pid])
    for load in one, *many:
        load.ask("stop")


def test_a_users_jobs_divide_compute_by_their_shares(any_machine):
    small, large = training(any_machine), training(any_machine, "--share", 3)

    def is_three_to_one():
        less, more = parts(small, large, seconds=1)
        return less and 2.2 < more / less < 4

    any_machine.wait_until(is_three_to_one, "parts of 1 and 3")


@pytest.mark.tsan
@pytest.mark.parametrize(
    ("verb", "kernel", "count"),
    [("train", 500, 10), ("step", 5000, 1), ("train", 30_000, 1), ("replay", 1000, 10)],
    ids=["short kernels", "each awaited", "long kernels", "graphs"],
)
def test_a_cap_holds(any_machine, verb, kernel, count):
    load = start_load(any_machine, "--compute", "30%")
    began = load.ask("progress")["at"]
    load.ask(verb, kernel, count)
    await_figures(any_machine, load, held_back="cap", held_back_for=[])
    any_machine.wait_until(lambda: load.work() >= 0.5, "half a second of work")
    assert load.work() < 0.5 * (load.ask("progress")["at"] - began)
    load.ask("stop")


def test_a_cap_can_be_set_and_lifted_while_a_call_waits(machine):
    load = training(machine)
    machine.cli("set", load.pid, "--compute", "1%")
    await_figures(machine, load, held_back="cap")
    machine.cli("set", load.pid, "--compute", "none")
    await_part(machine, load, 0.5, 1.1)


def test_the_ceiling_is_a_cap_for_all_of_a_jobs_processes_together(machine):
    file = machine.folder / "users.conf"
    file.write_text("[users]\nmax-compute = 20%\n")
    alice = User(machine, ALICE)
    machine.start_daemon("--config", file)
    loads = [users_training(alice, prefix=("env", "COTENANT_JOB_ID=job")) for _ in range(3)]
    machine.wait_until(lambda: all(len(beacons(load)) == 3 for load in loads), "their beacons")
    machine.wait_until(lambda: 0.1 < sum(parts(*loads, seconds=1)) < 0.3, "a fifth in all")
    for load in loads:
        await_progress(machine, load)


def test_a_cap_holds_with_no_daemon(machine):
    load = training(machine, **with_no_daemon_to_start(machine, COTENANT_COMPUTE="20%"))
    await_progress(machine, load)
    await_part(machine, load, 0.05, 0.3, seconds=1)


def test_an_old_driver_runs_unpaced_and_says_so(simulate):
    machine = simulate(driver=12000)
    load = training(machine, "--compute", "10%")
    await_part(machine, load, 0.5, 1.1)
    load.ask("stop")
    assert load.child.stderr.count("need a driver for CUDA 12.5") == 1


@pytest.mark.parametrize("command", ["evict", "park", "move"])
def test_a_held_tenant_can_be_taken_off_the_card(simulate, command):
    machine = simulate(gpus=2)
    low = machine.workload(options=LOW)
    low.hold(8 * MIB)
    server = busy_server(machine)
    low.send("spin")
    await_hold(machine, low, server)
    machine.cli(command, low.pid, *(("--to", 1) if command == "move" else ()))
    if command == "move":
        await_figures(machine, low, held_back=None)
    else:
        held = machine.tenant(low.pid)["held_back_seconds"]

        def is_held_again():
            """A server that had the card to itself shows only the work that it starts later."""
            server.ask("release")
            server.ask("hang")
            time.sleep(0.2)
            return machine.tenant(low.pid)["held_back_seconds"] > held + 0.5

        machine.wait_until(is_held_again, "another hold")
    server.ask("release")
    low.stop_spinning()
    finish(low, server)


def test_a_gang_under_a_cap_and_a_higher_priority_goes_on(any_machine):
    ranks = meeting_ranks(any_machine, options=["--gang", "pair", "--compute", "50%", *LOW])
    server = busy_server(any_machine)
    any_machine.wait_until(lambda: all(len(beacons(rank)) == 3 for rank in ranks), "beacons")
    for round_ in range(12):
        if round_ == 1:
            server.ask("release")
        for rank in ranks:
            rank.send("meet")
        for rank in ranks:
            rank.reply()
    finish(*ranks)


@pytest.mark.tsan
@pytest.mark.parametrize(
    "name",
    [
        *("kernel_awaits_call", "kernel_awaits_many_calls", "capture_eviction", "free_in_capture"),
        *("graph_replay", "context_end", "fork_exec", "threads_count"),
    ],
)
def test_a_program_that_is_paced_in_every_way_behaves_as_ever(any_machine, name):
    any_machine.workload(options=HIGH)
    any_machine.workload(options=LOW)
    options, env = ("--compute", "90%"), {"COTENANT_BIN": COTENANT}
    any_machine.run(PROGRAMS / name, cotenant=True, options=options, env=env)


def test_a_program_exits_with_its_signal_raised(machine):
    low, server = training(machine, *LOW), training(machine, *HIGH)
    await_hold(machine, low, server)
    server.send("exit")
    server.child.finish()
    await_figures(machine, low, held_back=None)


def test_a_program_exits_while_another_of_its_threads_is_held(machine):
    low, server = training(machine, *LOW), busy_server(machine)
    await_hold(machine, low, server)
    low.send("exit")
    low.child.finish()


def test_a_stopped_tenant_is_told_of_its_neighbours_when_it_continues(machine):
    first, low = machine.workload(), training(machine, *LOW)
    low.child.signal(signal.SIGSTOP)
    await_stop(machine, low)
    finish(first)
    server = busy_server(machine)
    low.child.signal(signal.SIGCONT)
    await_hold(machine, low, server)


def test_a_newcomer_that_reads_two_messages_at_once_gets_its_beacon(machine):
    """The first says that it has no duties yet, and the second brings descriptors."""

    def begin(priority, **env):
        env |= {"LD_PRELOAD": LIBRARY, "COTENANT_PRIORITY": priority}
        tenant = Workload(machine.spawn(PROGRAMS / "workload", env=env), machine.timeout)
        tenant.send("context", 0)
        return tenant

    daemon = machine.start_daemon()
    server = begin("high", COTENANT_SIM_SIGNAL="cuDevicePrimaryCtxRetain:1:STOP")
    await_stop(machine, server)
    daemon.signal(signal.SIGSTOP)
    low = begin("low")
    machine.wait_until(lambda: len(threads(low.pid)) > 1, "its hello")
    time.sleep(0.3)
    low.child.signal(signal.SIGSTOP)
    await_stop(machine, low)
    daemon.signal(signal.SIGCONT)
    time.sleep(0.3)
    server.child.signal(signal.SIGCONT)
    server.reply()
    time.sleep(0.3)
    low.child.signal(signal.SIGCONT)
    low.reply()
    machine.wait_until(lambda: beacons(low) == ["r--s", "rw-s"], "both beacons")
