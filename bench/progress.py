"""Trainings that run in the background, and the turns that their progress shows."""

from __future__ import annotations

import bisect
import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bench.rig import NANOSECONDS, Rig, Solo, Tenant


class Training:
    """Starts at once. With a `phase`, it rests after every so many steps."""

    def __init__(self, rig: Rig, tenant: Tenant, solo: Solo, phase: int = 0, rest: float = 0):
        self.tenant = tenant
        self.steps: list[float] = []  # when each ended, on the monotonic clock
        self._log = rig.machine.folder / f"steps-{tenant.pid}"
        self._log.touch()
        self._offset = 0
        self.began = time.monotonic()
        tenant.send("train", solo.batch, phase, round(rest * NANOSECONDS), self._log)

    def update(self) -> None:
        if self.tenant.child.returncode is not None:
            raise AssertionError(f"a training ended early: {self.tenant.child}")
        with self._log.open("rb") as log:
            log.seek(self._offset)
            lines, newline, _ = log.read().rpartition(b"\n")
        self._offset += len(lines + newline)
        self.steps += [int(line) / NANOSECONDS for line in lines.split()]

    def steps_between(self, start: float, end: float) -> int:
        return bisect.bisect_left(self.steps, end) - bisect.bisect_left(self.steps, start)

    def longest_wait(self, start: float, end: float) -> float:
        moments = [start, *(step for step in self.steps if start < step < end), end]
        return max(later - earlier for earlier, later in itertools.pairwise(moments))


def follow(trainings: Sequence[Training], enough: Callable[[], object], limit: float) -> float:
    """Reads their progress until there is enough, or for `limit` seconds. Returns the time."""
    deadline = time.monotonic() + limit
    while True:
        for training in trainings:
            training.update()
        if enough() or time.monotonic() > deadline:
            return time.monotonic()
        time.sleep(0.05)


def stop_and_check(trainings: Sequence[Training]) -> None:
    """Each frees its memory when it is done, so that the other need not wait for a turn."""
    for training in trainings:
        training.tenant.send("read")
        training.tenant.send("free")
    for training in trainings:
        for _ in "train", "read", "free":
            training.tenant.reply()


@dataclass(frozen=True)
class Turn:
    holder: int
    steps: int
    start: float  # the end of its first step
    held: float  # seconds from there to the end of its last
    length: float  # seconds from there to the next turn's start, so with one hand-over


def whole_turns(trainings: Sequence[Training]) -> list[Turn]:
    """The turns that another has followed."""
    steps = sorted((at, holder) for holder, each in enumerate(trainings) for at in each.steps)
    runs = [list(run) for _, run in itertools.groupby(steps, key=lambda step: step[1])]
    return [
        Turn(run[0][1], len(run), run[0][0], run[-1][0] - run[0][0], after[0][0] - run[0][0])
        for run, after in itertools.pairwise(runs)
    ]


def span(turns: Sequence[Turn]) -> float:
    return sum(turn.length for turn in turns)
