"""The chaos run: eight busy tenants on a small simulated card, while things die around them.

It fails on a wrong byte, an error, an unexpected exit, a hang or a leak. The seed fixes what each
thread does and the order of the faults, but not their timing. COTENANT_BUILD names the build.
"""

import argparse
import collections
import contextlib
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from harness import (
    COTENANT,
    MIB,
    PROGRAMS,
    SimulatedMachine,
    footprint,
    grown,
    is_alive,
)

TENANTS = 8
LONG_LIVED = 2
CARD = "128M"  # half of it goes to contexts; the rest holds about three tenants
HANG_SECONDS = 60
FAULT_SECONDS = 0.3
COMMANDS = "evict", "park", "move"
STUCK_SECONDS = 9  # long enough for waiters to spill


def backtraces(pid):
    command = ["gdb", "-batch", "-p", str(pid), "-ex", "thread apply all bt"]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False).stdout


class Tenant:
    def __init__(self, machine, seed):
        self.child = machine.spawn(PROGRAMS / "chaos_tenant", seed, cotenant=True)
        self.last_line, self.progressed = "0", time.monotonic()
        self.stopped_until = None
        self.ending = False

    def silence(self):
        """The seconds since its slowest thread last made a step."""
        line = (["0", *self.child.stdout.split()])[-1]
        if line != self.last_line or self.stopped_until:
            self.last_line, self.progressed = line, time.monotonic()
        return time.monotonic() - self.progressed


class Chaos:
    def __init__(self, machine, seed):
        self.machine, self.random = machine, random.Random(seed)
        self.faults = collections.Counter()
        self.evictions = {}  # by child, since pids come round again
        self.commands = []
        self.longest_wait = 0.0
        self.daemon = self.foreigner = None
        self.tenants = [self.new_tenant() for _ in range(TENANTS)]

    @property
    def hand_overs(self):
        """Evictions that the status showed, less those that a command may have caused."""
        return max(0, sum(self.evictions.values()) - sum(self.faults[k] for k in COMMANDS))

    def new_tenant(self):
        return Tenant(self.machine, self.random.getrandbits(32))

    def forget(self, child):
        child.wait()
        self.machine.children.remove(child)

    def replace(self, tenant):
        self.forget(tenant.child)
        self.tenants[self.tenants.index(tenant)] = self.new_tenant()

    def victim(self, among):
        """None if the draw is one that may hang, which a fault would hide."""
        tenant = self.random.choice(among)
        return tenant if tenant.silence() < 3 and not tenant.ending else None

    def kill(self):
        if tenant := self.victim(self.tenants[LONG_LIVED:]):
            tenant.child.signal(signal.SIGKILL)
            self.replace(tenant)
        return tenant

    def end(self):
        if tenant := self.victim(self.tenants[LONG_LIVED:]):
            tenant.child.process.stdin.close()
            tenant.ending = True
        return tenant

    def stop(self):
        tenant = self.victim(self.tenants)
        seconds = STUCK_SECONDS if self.faults["stop"] % 20 == 19 else self.random.uniform(0, 0.5)
        if not tenant or any(other.stopped_until for other in self.tenants):
            return False
        tenant.child.signal(signal.SIGSTOP)
        tenant.stopped_until = time.monotonic() + seconds
        return True

    def command(self, verb, *options):
        pid = self.random.choice(self.tenants).child.pid
        self.commands.append((self.machine.spawn(COTENANT, verb, pid, *options), time.monotonic()))
        return True

    def evict(self):
        return self.command("evict")

    def park(self):
        return self.command("park")

    def move(self):
        """Mostly to the first card, which must stay crowded."""
        return self.command("move", "--to", self.random.choice([0, 0, 1]))

    def foreign(self):
        """It may find the card full, as any unmanaged program may."""
        size = self.random.randrange(1, 12) * MIB
        if self.foreigner:
            self.foreigner.signal(signal.SIGKILL)
            self.forget(self.foreigner)
            self.foreigner = None
        else:
            self.foreigner = self.machine.spawn(PROGRAMS / "workload")
            with contextlib.suppress(BrokenPipeError):
                self.foreigner.send("context 0\n" * 100 + f"alloc {size}")
        return True

    def restart(self):
        """The tenants start the next daemon."""
        if not self.daemon:
            return False
        self.machine.end_daemon(self.random.choice([signal.SIGKILL] * 3 + [signal.SIGTERM]))
        self.daemon = None
        return True

    def check_daemon(self):
        assert not self.daemon or is_alive(self.daemon), "the daemon died"
        status = self.machine.status()
        self.daemon = self.daemon or status["daemon_pid"]
        if status["daemon_pid"] and status["turn_seconds"] is None:
            self.forget(self.machine.cli("set", "--turn", "5ms"))
        children = {tenant.child.pid: tenant.child for tenant in self.tenants}
        for entry in status["tenants"]:
            if child := children.get(entry["pid"]):
                self.evictions[child] = max(entry["evictions"], self.evictions.get(child, 0))
        return status

    def check(self):
        now = time.monotonic()
        for tenant in self.tenants:
            if tenant.stopped_until and now > tenant.stopped_until:
                tenant.child.signal(signal.SIGCONT)
                tenant.stopped_until = None
            if tenant.child.returncode is not None:
                assert tenant.ending and tenant.child.returncode == 0, f"ended: {tenant.child}"
                self.replace(tenant)
            elif tenant.silence() > HANG_SECONDS:
                self.report_hang(tenant.child)
            else:
                self.longest_wait = max(self.longest_wait, tenant.silence())
        for command, began in list(self.commands):
            if command.returncode is not None:
                assert command.returncode in (0, 1), f"crashed: {command}"
                self.commands.remove((command, began))
                self.forget(command)
            elif now > began + HANG_SECONDS:
                self.report_hang(command)
        return self.check_daemon()

    def report_hang(self, child):
        print(self.machine.cli("status", check=False).stdout)
        if shutil.which("gdb"):
            for pid in filter(None, [child.pid, self.daemon]):
                print(f"backtraces of {pid}:\n{backtraces(pid)}")
        raise AssertionError(f"no progress for {HANG_SECONDS} s: {child}")

    def wait_until(self, condition):
        """Needs no deadline of its own for what tenants do: check() fails on a hang."""
        while not condition(self.check()):
            time.sleep(0.05)

    def rage(self, faults, hand_overs):
        """Deals every fault, in shuffled rounds, until there have been so many hand-overs."""
        last_seen = time.monotonic()
        while True:
            counted = self.hand_overs
            for fault in self.random.sample(faults, len(faults)):
                self.faults[fault.__name__] += bool(fault())
                due = time.monotonic() + self.random.uniform(0, 2 * FAULT_SECONDS)
                self.wait_until(lambda _, due=due: time.monotonic() > due)
            if self.hand_overs >= hand_overs:
                return
            if self.hand_overs > counted:
                last_seen = time.monotonic()
            assert time.monotonic() < last_seen + 2 * HANG_SECONDS, "there are no hand-overs"
            if self.hand_overs // 1000 > counted // 1000:
                print(f"{self.hand_overs} hand-overs", flush=True)

    def footprints(self):
        """Of the daemon with all tenants connected, and of long-lived tenants that hold nothing."""
        self.wait_until(lambda _: not any(t.stopped_until or t.ending for t in self.tenants))
        self.wait_until(lambda status: len(status["tenants"]) == TENANTS and not self.commands)
        prints = {"the daemon": footprint(self.daemon)}
        for number, tenant in enumerate(self.tenants[:LONG_LIVED]):
            tenant.child.send("")
            self.wait_until(lambda _, tenant=tenant: tenant.last_line == "resting")
            # Copies that were freed during a capture go at the next order.
            self.forget(self.machine.evict(tenant.child.pid))
            prints[f"tenant {number}"] = footprint(tenant.child.pid)
            tenant.child.send("")
        return prints

    def run(self, hand_overs):
        """One daemon serves all of the second half, so that a leak of its own adds up."""
        faults = [self.kill, self.end, self.stop, self.evict, self.foreign, self.foreign]
        faults += [self.park, self.move]
        self.rage([*faults, self.restart], hand_overs // 2)
        before = self.footprints()
        self.rage(faults, hand_overs)
        after = self.footprints()
        for tenant in self.tenants:
            tenant.child.process.stdin.close()
        for tenant in self.tenants:
            try:
                tenant.child.finish(HANG_SECONDS)
            except subprocess.TimeoutExpired:
                self.report_hang(tenant.child)
        for who, late in after.items():
            print(f"{who}:", ", ".join(f"{key} {before[who][key]} to {late[key]}" for key in late))
            assert not (leaks := grown(before[who], late)), f"{who} grew: {', '.join(leaks)}"


def run(hand_overs, seed):
    began = time.monotonic()
    machine = SimulatedMachine(memory=CARD, gpus=2)
    try:
        chaos = Chaos(machine, seed)
        chaos.run(hand_overs)
    except BaseException:
        print(machine.close())
        print(f"failed after {time.monotonic() - began:.0f} s with --seed {seed}")
        raise
    machine.close()
    print("faults:", ", ".join(f"{name} {count}" for name, count in sorted(chaos.faults.items())))
    print(f"longest that a thread made no step: {chaos.longest_wait:.1f} s")
    print(f"passed {chaos.hand_overs} hand-overs in {time.monotonic() - began:.0f} s, seed {seed}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hand-overs", type=int, default=10_000, metavar="N")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    run(arguments.hand_overs, arguments.seed)
