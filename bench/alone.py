"""What cotenant costs programs that do not contend for memory.

Native and managed processes live side by side and run short bursts in turn, so that a drift in
the machine's speed meets both alike. Processes differ among themselves, so there are several.
"""

from __future__ import annotations

import contextlib
import os
import random
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bench.handover import NO_TORCH, has_torch
from bench.rig import NANOSECONDS, Part, Rig, Tenant, whole_pages
from bench.table import Row, Target, amount_text, at_most_more, at_most_times, size_text, within
from tests.harness import GIB, MIB, Json, proc_fields

KINDS = "native", "cotenant"
BURST_NANOSECONDS = 5_000_000
SMALL = 4096
SIZES = SMALL, MIB, 20 * MIB, 128 * MIB, GIB
COMPANY = {"nothing_else": "", "beside_small": ", one more alive"}

Crowd = dict[str, list[Tenant]]


def start_crowd(rig: Rig, count: int, *argv: object, **how: Any) -> Crowd:
    crowd: Crowd = {kind: [] for kind in KINDS}
    for _ in range(count):
        for kind in KINDS:
            crowd[kind].append(rig.spawn(*argv, cotenant=kind == "cotenant", **how))
    return crowd


def members(crowd: Crowd) -> list[Tenant]:
    return [tenant for kind in KINDS for tenant in crowd[kind]]


@contextlib.contextmanager
def on_one_core(crowd: Crowd) -> Iterator[None]:
    """Pins their main threads to a core, and keeps this process off it."""
    cores = os.sched_getaffinity(0)
    for tenant in members(crowd):
        os.sched_setaffinity(tenant.pid, {max(cores)})
    os.sched_setaffinity(0, cores - {max(cores)} or cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def alternate(crowd: Crowd, duration: float, verb: str, *arguments: object) -> Json:
    """Each process's median over its bursts, and each kind's median of those."""
    tenants, order = members(crowd), random.Random(0)
    bursts: dict[Tenant, list[float]] = {tenant: [] for tenant in tenants}
    end = time.monotonic() + duration
    while len(bursts[tenants[0]]) < 3 or time.monotonic() < end:
        for tenant in order.sample(tenants, len(tenants)):
            bursts[tenant].append(tenant.ask(verb, BURST_NANOSECONDS, *arguments)["each"])
    medians = {kind: [statistics.median(bursts[each]) for each in crowd[kind]] for kind in KINDS}
    natives = medians["native"]
    return {
        **{kind: statistics.median(medians[kind]) for kind in KINDS},
        "noise": abs(statistics.median(natives[::2]) / statistics.median(natives[1::2]) - 1),
        "processes": medians,
        "bursts_each": len(bursts[tenants[0]]),
        "duration_seconds": duration,
    }


def against_native(
    work: str, figures: Json, target: Target, unit: str = "s", note: str = ""
) -> Row:
    return Row(work, figures["cotenant"], figures["native"], "native", target, unit, note)


def overhead_row(work: str, figures: Json) -> Row:
    note = (
        f"Native against native differs by {figures['noise']:.2%}; "
        f"{len(figures['processes']['native'])} processes a side, "
        f"{figures['bursts_each']} bursts each."
    )
    return against_native(work, figures, at_most_times(1.01), note=note)


def measure_calls(rig: Rig) -> Json:
    crowd = start_crowd(rig, 2 if rig.plan.simulated else 8)
    rig.await_contexts()
    pairs = {kind: crowd[kind][:2] for kind in KINDS}

    def allocations() -> Json:
        sizes = [size for size in SIZES if size <= rig.size]
        return {str(s): alternate(pairs, rig.plan.duration(0.2), "allocations", s) for s in sizes}

    with on_one_core(crowd):
        figures = {"nothing_else": allocations()}
        for tenant in members(crowd):
            tenant.occupy(SMALL)
        figures["beside_small"] = allocations()
        figures["launch"] = alternate(crowd, rig.plan.duration(5), "launches")
        figures["replay"] = alternate(crowd, rig.plan.duration(4), "replays")
    return figures


def calls_rows(figures: Json, results: Json) -> list[Row]:
    return [
        overhead_row("Alone: a launch", figures["launch"]),
        overhead_row("Alone: a graph replay", figures["replay"]),
        *(
            against_native(
                f"Allocate and free {size_text(int(size))}{text}", each, at_most_times(2)
            )
            for company, text in COMPANY.items()
            for size, each in figures[company].items()
        ),
    ]


def measure_eager(rig: Rig) -> Json:
    if not has_torch(rig):
        return NO_TORCH
    script = Path(__file__).with_name("torch_eager.py")
    env = {"PYTHONHASHSEED": 0, "OMP_NUM_THREADS": 1}
    crowd = start_crowd(rig, 8, sys.executable, script, env=env)
    for tenant in members(crowd):
        tenant.child.read_line(timeout=90)
    with on_one_core(crowd):
        return alternate(crowd, rig.plan.duration(8), "passes")


def eager_rows(figures: Json, results: Json) -> list[Row]:
    return [overhead_row("Alone: eager PyTorch, a forward pass", figures)]


def in_both_orders(duration: float) -> Iterator[str]:
    """The kinds, each first as often as second, for about that long."""
    end = time.monotonic() + duration
    while time.monotonic() < end:
        yield from (*KINDS, *reversed(KINDS))


def summary(samples: dict[str, list[float]]) -> Json:
    return {**{kind: statistics.median(samples[kind]) for kind in KINDS}, "samples": samples}


def spread(samples: Sequence[float]) -> float:
    """Between the quartiles."""
    low, _, high = statistics.quantiles(samples, method="inclusive")
    return high - low


def measure_startup(rig: Rig) -> Json:
    def start(kind: str) -> tuple[float, int]:
        began = time.monotonic()
        tenant = rig.spawn(cotenant=kind == "cotenant")
        tenant.send("alloc", SMALL)
        tenant.send("fill")
        tenant.reply()
        seconds = tenant.reply()["ended"] / NANOSECONDS - began
        resident = int(proc_fields(f"/proc/{tenant.pid}/status")["VmRSS"]) * 1024
        rig.dismiss()
        return seconds, resident

    start("cotenant")  # starts the daemon, and fills the driver's cache of compiled kernels
    duration = rig.plan.duration(6)
    times: dict[str, list[float]] = {kind: [] for kind in KINDS}
    memory: dict[str, list[float]] = {kind: [] for kind in KINDS}
    for kind in in_both_orders(duration):
        seconds, resident = start(kind)
        times[kind].append(seconds)
        memory[kind].append(resident)
    return {"duration_seconds": duration, "seconds": summary(times), "resident": summary(memory)}


def startup_rows(figures: Json, results: Json) -> list[Row]:
    natives = figures["seconds"]["samples"]["native"]
    noise = amount_text(spread(natives))
    note = f"{len(natives)} starts a side; native's quartiles lie {noise} apart."
    small = at_most_more(16 * MIB, "bytes")
    return [
        against_native("Alone: start-up", figures["seconds"], at_most_more(0.03), note=note),
        against_native("Alone: resident host memory", figures["resident"], small, "bytes"),
    ]


def measure_together(rig: Rig) -> Json:
    crowd = start_crowd(rig, 2)
    rig.await_contexts()
    native = crowd["native"][0]
    size = min(rig.size, whole_pages(native.ask("memory")["free"] * 2 // 9))
    for tenant in members(crowd):
        tenant.occupy(size)
    step = min(native.time("steps", 8) for _ in range(2)) / 8
    steps = max(round(rig.plan.seconds(0.15) / step), 1)

    def rate(pair: list[Tenant]) -> float:
        for tenant in pair:
            tenant.send("steps", steps)
        answers = [tenant.reply() for tenant in pair]
        span = max(each["ended"] for each in answers) - min(each["began"] for each in answers)
        return float(len(pair) * steps * NANOSECONDS / span)

    duration = rig.plan.duration(5)
    rates: dict[str, list[float]] = {kind: [] for kind in KINDS}
    for kind in in_both_orders(duration):
        rates[kind].append(rate(crowd[kind]))
    for tenant in members(crowd):
        tenant.ask("read")
    return {"duration_seconds": duration, "tenant_bytes": size, **summary(rates), **rig.copied()}


def together_rows(figures: Json, results: Json) -> list[Row]:
    noise = spread(figures["samples"]["native"]) / figures["native"]
    note = (
        f"{size_text(figures['tenant_bytes'])} each; {size_text(figures['copied_out_bytes'])} were "
        f"copied out. Native's quartiles lie {noise:.2%} apart."
    )
    return [against_native("Two that fit together, steps", figures, within(0.01), "/s", note)]


TOGETHER = Part("Two that fit together", measure_together, together_rows)
CALLS = Part("Alone: driver calls", measure_calls, calls_rows)
EAGER = Part("Alone: eager PyTorch", measure_eager, eager_rows)
STARTUP = Part("Alone: start-up", measure_startup, startup_rows)
