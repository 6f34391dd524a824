#!/usr/bin/env python3
"""Measures a hand-over beside its baselines, and what cotenant costs a program that is alone.

COTENANT_BUILD names the build folder. Without a GPU it runs small, on the simulator.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import re
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.harness import GIB, MIB, PROGRAMS, Json, Machine, SimulatedMachine, have_gpu

TARGET = 1.25
ROUNDS = 7
TOLERANCE = 0.05
PAGE = 2 * MIB


def measured(machine: Machine, *argv: object, **how: Any) -> Json:
    figures: Json = json.loads(machine.run(*argv, timeout=90, **how).stdout)
    return figures


def measure_link(machine: Machine, size: int) -> Json:
    return measured(machine, PROGRAMS / "bench_link", size)


def measure_bare(machine: Machine, size: int) -> Json:
    return measured(machine, PROGRAMS / "bench_bare", size)


def measure_torch(machine: Machine, size: int) -> Json:
    if machine.simulated or not importlib.util.find_spec("torch"):
        return {"skipped": "needs PyTorch and a real GPU"}
    return measured(machine, sys.executable, Path(__file__).with_name("torch_move.py"), size)


def measure_calls(machine: Machine, size: int) -> Json:
    argv = PROGRAMS / "bench_calls", size
    return {"native": measured(machine, *argv), "cotenant": measured(machine, *argv, cotenant=True)}


def measure_cotenant(machine: Machine, size: int) -> Json:
    """Two tenants of `size` take turns on a card that has room for one."""
    tenants = [machine.workload(), machine.workload()]
    machine.cli("set", "--turn", "1ms")
    total = tenants[0].ask("meminfo")["total"]
    # An eviction leaves some headroom free; with that much to spare, `size` moves each way.
    machine.shrink(size + min(total // 128, 256 * MIB) + PAGE)

    tenants[0].hold(size)
    first_eviction = tenants[1].ask("alloc", size)["seconds"]
    tenants[1].ask("fill")

    def hand_over(number: int) -> float:
        taker = tenants[number % 2]
        seconds = float(taker.ask("touch")["seconds"])
        taker.ask("verify")
        taker.ask("fill")
        return seconds

    def copied(field: str) -> int:
        return sum(machine.tenant(tenant.pid)[field] for tenant in tenants)

    first = hand_over(0)
    hand_over(1)
    before = {field: copied(field) for field in ("copied_out_bytes", "copied_in_bytes")}
    rounds = [hand_over(number) for number in range(ROUNDS)]
    moved = {field: (copied(field) - start) // ROUNDS for field, start in before.items()}
    figures = {"rewritten": statistics.median(rounds), "rounds": rounds, **moved}
    figures.update(first_eviction=first_eviction, first_hand_over=first)
    if any(abs(amount - size) > TOLERANCE * size for amount in moved.values()):
        figures["error"] = f"a hand-over was to move {size} bytes each way, but moved {moved}"
    return figures


MEASURES: dict[str, Callable[[Machine, int], Json]] = {
    "link": measure_link,
    "bare": measure_bare,
    "cotenant": measure_cotenant,
    "calls": measure_calls,
    "torch": measure_torch,
}

ROWS = [
    ("link", "out", "Raw link, out only"),
    ("link", "in", "Raw link, in only"),
    ("link", "duplex", "Raw link, both ways at once"),
    ("bare", "rewritten", "Bare loop"),
    ("bare", "clean", "Bare loop, clean case"),
    ("torch", "both", "model.cpu(), then model.cuda()"),
    ("cotenant", "rewritten", "cotenant, all of it rewritten"),
    ("cotenant", "first_eviction", "cotenant, first eviction (out only)"),
    ("cotenant", "first_hand_over", "cotenant, first hand-over"),
]


def size_text(size: int) -> str:
    shift, unit = next(u for u in [(30, "GiB"), (20, "MiB"), (10, "KiB"), (0, "B")] if size >> u[0])
    return f"{size / (1 << shift):.4g} {unit}"


def print_hand_over(results: Json) -> None:
    bare = results.get("bare", {}).get("rewritten")
    rows = [
        (label, results[part][key]) for part, key, label in ROWS if key in results.get(part, {})
    ]
    if rows:
        print(f"\n{size_text(results['size_bytes']) + ' each way':38}{'seconds':>9}{'/ bare':>9}")
    for label, seconds in rows:
        print(f"{label:38}{seconds:9.3f}" + (f"{seconds / bare:9.2f}" if bare else ""))
    if "rounds" in (ours := results.get("cotenant", {})):
        out, back = (ours[f"copied_{way}_bytes"] / MIB for way in ("out", "in"))
        print(f"\nA hand-over copied {out:.0f} MiB out and {back:.0f} MiB in.")
        print("Rounds:", *(f"{seconds:.3f}" for seconds in ours["rounds"]))
    if ratio := results.get("ratio_to_bare"):
        verdict = "met" if ratio <= TARGET else "missed"
        verdict = "for real GPUs" if results["simulated"] else verdict
        print(
            f"cotenant took {ratio:.2f} times the bare loop; the target of {TARGET} is {verdict}."
        )


def print_calls(calls: Json) -> None:
    print(f"\n{'Alone, microseconds':38}{'native':>9}{'cotenant':>9}")
    for key, native in calls["native"].items():
        label = "Launch" if key == "launch" else f"Allocate and free {size_text(int(key))}"
        print(f"{label:38}{native * 1e6:9.2f}{calls['cotenant'][key] * 1e6:9.2f}")


def run_part(name: str, make_machine: Callable[[], Machine], size: int) -> Json:
    """A part that fails says why, and leaves the others to run."""
    print(f"measuring: {name}", file=sys.stderr, flush=True)
    machine = make_machine()
    try:
        figures = MEASURES[name](machine, size)
    except (AssertionError, EOFError, OSError, subprocess.TimeoutExpired) as error:
        figures = {"error": str(error)}
    finally:
        transcript = machine.close()
    if "error" in figures:
        print(transcript, file=sys.stderr)
    return figures


def parse_size(text: str) -> int:
    match = re.fullmatch(r"(\d*\.?\d+) ?([MG])i?B?", text, re.IGNORECASE)
    size = int(float(match[1]) * (GIB if match[2] in "Gg" else MIB)) if match else 0
    if size < PAGE:
        raise argparse.ArgumentTypeError(f"'{text}' is no size of 2M or more, such as 16G")
    return size // PAGE * PAGE


def parse_parts(text: str) -> list[str]:
    if unknown := set(text.split(",")) - set(MEASURES):
        raise argparse.ArgumentTypeError(f"'{min(unknown)}' is none of {', '.join(MEASURES)}")
    return text.split(",")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=parse_size, help="bytes each way (16G; simulated, 128M)")
    parser.add_argument(
        "--only", type=parse_parts, default=list(MEASURES), help=f"some of {','.join(MEASURES)}"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures there")
    arguments = parser.parse_args()

    simulated = not have_gpu()
    size = arguments.size or (128 * MIB if simulated else 16 * GIB)

    def make_machine() -> Machine:
        return SimulatedMachine(f"{max(4 * size // MIB, 512)}M") if simulated else Machine()

    machine = make_machine()
    try:
        card = machine.status()["gpus"][0]["name"]
    finally:
        machine.close()
    print("No GPU was found: these figures are simulated." if simulated else card, flush=True)

    results: Json = {"gpu": card, "simulated": simulated, "size_bytes": size, "target": TARGET}
    parts = {name: run_part(name, make_machine, size) for name in arguments.only}
    results.update(parts)
    if all(
        "rewritten" in parts.get(n, {}) and "error" not in parts[n] for n in ("cotenant", "bare")
    ):
        results["ratio_to_bare"] = parts["cotenant"]["rewritten"] / parts["bare"]["rewritten"]

    print_hand_over(results)
    if "native" in parts.get("calls", {}):
        print_calls(parts["calls"])
    for name, figures in parts.items():
        for outcome in figures.keys() & {"skipped", "error"}:
            print(f"\n{name}: {outcome}: {figures[outcome]}")
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=2) + "\n")
    return int(any("error" in figures for figures in parts.values()))


if __name__ == "__main__":
    sys.exit(main())
