"""Priority, caps and shares on compute, each beside the same programs without cotenant."""

from __future__ import annotations

import math
import os
import shutil
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.handover import NO_TORCH, has_torch
from bench.rig import Part, Rig, Tenant
from bench.table import Row, Target, at_least_times, at_most_times, within
from tests.harness import BUILD, PROGRAMS, Json

LOAD = PROGRAMS / "compute_load"
OTHER_USER = 61001
BUSY = 0.15  # the part of the time for which the server is asked to answer

# The commands of tests/system/compute_load.c. Times are microseconds.
PRODUCTS = "train", 400, 10
GRAPHS = "replay", 300, 10
ANSWERS = 200, 50, 1
TOKENS = 200, 25, 8


@dataclass(frozen=True)
class Pair:
    title: str
    answer: tuple[int, int, int]  # a kernel's time, the kernels of a token, the tokens
    training: tuple[str, int, int]
    target: float
    program: tuple[object, ...] = (LOAD,)


PAIRS = {
    "answers": Pair("Answers of 10 ms", ANSWERS, PRODUCTS, 1.15),
    "tokens": Pair("Answers of 8 tokens", TOKENS, PRODUCTS, 1.2),
    "graphs": Pair("Answers of 10 ms, graphs of 3 ms", ANSWERS, GRAPHS, 1.2),
}
TORCH = sys.executable, Path(__file__).with_name("torch_compute.py")
TORCH_PAIRS = {
    "weights": Pair("Answers that read weights", ANSWERS, PRODUCTS, 1.15, (*TORCH, "weights")),
    "products": Pair("Answers of large products", ANSWERS, PRODUCTS, 1.15, (*TORCH, "products")),
}
CAPS = 10, 30, 70
CAPPED = {"kernels of 50 us": ("train", 50, 20), "kernels of 50 ms": ("train", 50_000, 1)}


def percentile(values: Sequence[float], part: float) -> float:
    return sorted(values)[math.ceil(part * len(values)) - 1]


def start(rig: Rig, program: Sequence[object] = (LOAD,), **how: object) -> Tenant:
    tenant = rig.spawn(*program, cotenant="options" in how, **how)
    tenant.timeout = 120
    tenant.ask("progress")
    return tenant


def rate(before: Json, after: Json) -> float:
    return float((after["work"] - before["work"]) / (after["at"] - before["at"]))


def rates(loads: Sequence[Tenant], seconds: float) -> list[float]:
    before = [load.ask("progress") for load in loads]
    time.sleep(seconds)
    return [rate(early, load.ask("progress")) for early, load in zip(before, loads, strict=True)]


def rate_alone(rig: Rig, load: Tenant, command: Sequence[object]) -> float:
    load.ask(*command)
    time.sleep(rig.plan.seconds(0.5))
    (alone,) = rates([load], rig.plan.duration(2))
    load.ask("stop")
    return alone


def serve(rig: Rig, server: Tenant, pair: Pair, seconds: float, busy: float = BUSY) -> Json:
    each = math.prod(pair.answer)
    requests = math.ceil(rig.plan.duration(seconds) * 1e6 * busy / each)
    return server.ask("serve", *pair.answer, requests, round(each * (1 - busy) / busy))


def measure_pair(rig: Rig, pair: Pair, managed: bool) -> Json:
    """Without cotenant, each is first measured while the other has no work."""
    server, training = (
        start(rig, pair.program, **({"options": ["--priority", rank]} if managed else {}))
        for rank in ("high", "low")
    )
    serve(rig, server, pair, 0.2)
    figures: Json = {"beside_idle": rate_alone(rig, training, pair.training)}
    if not managed:
        # As long as below: with fewer answers the p99 would be the slowest, and flatter the ratio.
        figures["alone"] = serve(rig, server, pair, 8)["latencies"]
        figures["flat_out"] = serve(rig, server, pair, 2, busy=1)["latencies"]
    training.ask(*pair.training)
    time.sleep(rig.plan.seconds(0.5))
    before = training.ask("progress")
    served = serve(rig, server, pair, 8)
    figures |= {"rate": rate(before, training.ask("progress")), **served}
    training.ask("stop")
    rig.dismiss()
    return figures


def measure_pairs(rig: Rig, pairs: dict[str, Pair] = PAIRS) -> Json:
    return {
        name: {"native": measure_pair(rig, pair, False), "cotenant": measure_pair(rig, pair, True)}
        for name, pair in pairs.items()
    }


def measure_torch_pairs(rig: Rig) -> Json:
    return measure_pairs(rig, TORCH_PAIRS) if has_torch(rig) else NO_TORCH


def pair_rows(pair: Pair, native: Json, managed: Json) -> list[Row]:
    alone, speed = percentile(native["alone"], 0.99), native["beside_idle"]
    answer = sum(native["alone"]) / len(native["alone"])

    def part_of_the_rest(run: Json) -> float:
        return float(run["rate"] / speed / (1 - answer * len(run["latencies"]) / run["spent"]))

    work, without = pair.title, "without cotenant"
    tail, native_tail = (percentile(run["latencies"], 0.99) for run in (managed, native))
    part, native_part = part_of_the_rest(managed), part_of_the_rest(native)
    most = Target(">= 90 %", lambda figure, _: figure >= 90, needs_baseline=False)
    idle = managed["beside_idle"]
    flat_out = percentile(native["flat_out"], 0.99)
    return [
        Row(f"{work}, alone but with no pauses: p99", flat_out, alone, "alone"),
        Row(f"{work}, beside a training, {without}: p99", native_tail, alone, "alone"),
        Row(f"{work}, high beside low: p99", tail, alone, "alone", at_most_times(pair.target)),
        Row("  the training's part of the rest", 100 * part, 100 * native_part, without, most, "%"),
        Row("  its speed while the server idles", idle, speed, without, at_least_times(0.97), ""),
    ]


def priority_rows(figures: Json, _: Json) -> list[Row]:
    return [
        row
        for name, pair in (PAIRS | TORCH_PAIRS).items()
        if name in figures
        for row in pair_rows(pair, figures[name]["native"], figures[name]["cotenant"])
    ]


def measure_caps(rig: Rig) -> Json:
    """The simulator gets as long as a card, since the target is over 10 s."""
    runs = []
    kinds = [(name, command, CAPS) for name, command in CAPPED.items()]
    for name, command, caps in [*kinds, ("graphs of 3 ms", GRAPHS, CAPS[1:2])]:
        native = rate_alone(rig, start(rig), command)
        for cap in caps:
            load = start(rig, options=["--compute", f"{cap}%"])
            load.ask(*command)
            runs.append({"work": name, "cap": cap, "native": native, "rate": rates([load], 10)[0]})
            load.ask("stop")
            rig.dismiss()
    return {"runs": runs}


def cap_rows(figures: Json, _: Json) -> list[Row]:
    close = Target("+-2 points", lambda figure, cap: abs(figure - cap) <= 2)
    note = "Its speed, as a part of that without cotenant."
    return [
        Row(
            f"A cap of {run['cap']}% with {run['work']}",
            100 * run["rate"] / run["native"],
            run["cap"],
            "the cap",
            close,
            "%",
            note,
        )
        for run in figures["runs"]
    ]


def copy_for_other_user(rig: Rig) -> Path:
    """The build folder may be in a home that the other user cannot enter."""
    machine = rig.machine
    build = machine.folder / "build"
    for part in "bin", "lib":
        shutil.copytree(BUILD / part, build / part)
    shutil.copy(LOAD, build / "bin")
    machine.folder.chmod(0o1777)
    machine.runtime_dir.parent.chmod(0o755)
    if machine.simulated:
        machine.env["LD_LIBRARY_PATH"] = str(build / "lib/sim")
    return build / "bin"


def measure_users(rig: Rig) -> Json:
    if os.geteuid() != 0 or not shutil.which("setpriv"):
        return {"skipped": "A second user needs root and setpriv."}
    programs = copy_for_other_user(rig)
    become = "setpriv", f"--reuid={OTHER_USER}", f"--regid={OTHER_USER}", "--clear-groups"
    figures = {}
    for way in "native", "cotenant":
        one = start(rig) if way == "native" else start(rig, options=[])
        run = () if way == "native" else (programs / "cotenant", "run", "--")
        loads = [one, *(start(rig, (*become, *run, programs / LOAD.name)) for _ in range(4))]
        for load in loads:
            load.ask(*PRODUCTS)
        time.sleep(1)
        own, *others = rates(loads, rig.plan.duration(8))
        figures[way] = {"one": own, "four": sum(others)}
        for load in loads:
            load.ask("stop")
        rig.dismiss()
    return figures


def user_rows(figures: Json, _: Json) -> list[Row]:
    def row(work: str, run: Json, target: Target | None) -> Row:
        return Row(work, 100 * run["four"], 100 * run["one"], "a user with one", target, "%")

    work = "The compute of a user with four processes"
    return [
        row(f"{work}, without cotenant", figures["native"], None),
        row(work, figures["cotenant"], within(0.05)),
    ]


PRIORITY = Part("A server beside a training that fits", measure_pairs, priority_rows)
TORCH_PRIORITY = Part(
    "A PyTorch server beside a training that fits", measure_torch_pairs, priority_rows
)
CAPPING = Part("Caps on compute", measure_caps, cap_rows)
USERS = Part("Two users' compute", measure_users, user_rows)
