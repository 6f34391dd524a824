#!/usr/bin/env python3
"""Measures cotenant against its targets, each figure beside a baseline from the same run.

COTENANT_BUILD names the build folder. Without a GPU it runs small and short, on the simulator.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import re
import signal
import sys
import time
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from bench import (
    alone,
    cluster,
    compute,
    disk,
    gpu_time,
    handover,
    history,
    park,
    plot,
    scaling,
    servers,
    sites,
    spill,
    sweep,
    timeline,
    turns,
)
from bench.latency_plot import latency_svg
from bench.rig import PAGE, Part, Plan, Rig
from bench.servers_plot import servers_svg
from bench.table import size_text, table_text, unmeasured
from tests.harness import BUILD, GIB, MIB, Json, Machine, SimulatedMachine, have_gpu

# A baseline comes before the parts that use it.
PARTS = {
    "link": handover.LINK,
    "bare": handover.BARE,
    "cotenant": handover.HAND_OVER,
    "timeline": timeline.TIMELINE,
    "pool": handover.POOL,
    "disk": disk.DISK,
    "switch": servers.SWITCH,
    "three": servers.THREE,
    "six": servers.SIX,
    "adam": servers.ADAM,
    "trainings": turns.TRAININGS,
    "launched": turns.LAUNCHED,
    "idle": turns.IDLE,
    "server": turns.SERVER,
    "shares": turns.SHARING,
    "priority": compute.PRIORITY,
    "priority-torch": compute.TORCH_PRIORITY,
    "caps": compute.CAPPING,
    "users": compute.USERS,
    "spill": spill.SPILL,
    "park": park.PARK,
    "gpu-time": gpu_time.GPU_TIME,
    "together": alone.TOGETHER,
    "calls": alone.CALLS,
    "eager": alone.EAGER,
    "startup": alone.STARTUP,
    "sites": sites.SITES,
    "twelve": sweep.TWELVE,
    "forty": sweep.FORTY,
    "mixed": sweep.MIXED,
    "queue": sweep.DECISIONS,
    "policy": scaling.POLICY,
    "span": scaling.SPAN,
    "history": history.HISTORY,
    "cluster": cluster.CLUSTER,
    "torch": handover.TORCH,
}


# An option, the part and the figure that it needs, and what draws that.
PLOTS = {
    "--plot": ("timeline", "events", plot.timeline_svg),
    "--latency-plot": ("priority", "answers", latency_svg),
    "--servers-plot": ("six", "servers", servers_svg),
}


def make_rig(plan: Plan, to_scale: bool = False) -> Rig:
    if not plan.simulated:
        return Rig(Machine(), plan)
    if not to_scale:
        return Rig(SimulatedMachine(f"{max(4 * plan.size // MIB, 512)}M"), plan)
    # Six contexts must fit beside a pool, in a tenth of the card.
    memory, link = f"{max(5 * plan.size // MIB, 768)}M", f"{3 * plan.size // MIB}MiB/s"
    return Rig(SimulatedMachine(memory, link=link), plan, link)


def measure(part: Part, plan: Plan) -> Json:
    """A part that fails says why, and leaves the others to run."""
    figures: Json = {}
    transcript = ""
    try:
        rig = make_rig(plan, part.to_scale)
        try:
            figures.update(part.measure(rig))
            rig.dismiss()
        finally:
            transcript = rig.machine.close()
    except Exception as error:  # noqa: BLE001 (no fault may cost the other parts their run)
        traceback.print_exc(limit=-3)
        figures["error"] = f"{type(error).__name__}: {error}"
    if "error" in figures:
        figures["transcript"] = transcript
    return figures


def rows_of(part: Part, figures: Json, results: Json) -> list[Json]:
    if "skipped" in figures:
        return [unmeasured(part.title, "skipped", figures["skipped"])]
    if "error" not in figures:
        try:
            return [row.as_json(results["simulated"]) for row in part.rows(figures, results)]
        except (ArithmeticError, LookupError, ValueError) as error:
            figures["error"] = f"its figures make no row: {error!r}"
    return [unmeasured(part.title, "failed", " ".join(figures["error"].split())[:400])]


def heading(results: Json) -> str:
    card = "No GPU was found: these figures are simulated" if results["simulated"] else ""
    return f"{card or results['gpu']}. Tenants hold {size_text(results['size_bytes'])}."


def run(names: list[str], size: int | None, long: bool, file: Path) -> Json:
    """Prints and saves after each part, so that a run which is cut short keeps what it has."""
    began, simulated = time.monotonic(), not have_gpu()
    plan = Plan(size or (128 * MIB if simulated else 16 * GIB), simulated, 3 if long else 1)
    with contextlib.closing(make_rig(plan).machine) as machine:
        card = machine.status()["gpus"][0]["name"]
    results: Json = {"gpu": card, "simulated": simulated, "size_bytes": plan.size, "long": long}
    results["rows"] = []

    def save() -> None:
        results["wall_seconds"] = time.monotonic() - began
        file.write_text(json.dumps(results, indent=1) + "\n")

    save()
    print(heading(results), flush=True)
    for name in sorted(set(names), key=list(PARTS).index):
        print(f"\nmeasuring: {name}", flush=True)
        start = time.monotonic()
        results[name] = figures = measure(PARTS[name], plan)
        figures["wall_seconds"] = time.monotonic() - start
        save()
        rows = [{"part": name, **row} for row in rows_of(PARTS[name], figures, results)]
        results["rows"] += rows
        save()
        print(
            table_text(rows), f"{name} took {figures['wall_seconds']:.1f} s", sep="\n", flush=True
        )
    return results


def parse_size(text: str) -> int:
    match = re.fullmatch(r"(\d*\.?\d+) ?([MG])i?B?", text, re.IGNORECASE)
    size = int(float(match[1]) * (GIB if match[2] in "Gg" else MIB)) if match else 0
    if size < PAGE:
        raise argparse.ArgumentTypeError(f"'{text}' is no size of 2M or more, such as 16G")
    return size // PAGE * PAGE


def parse_parts(text: str) -> list[str]:
    if unknown := set(text.split(",")) - set(PARTS):
        raise argparse.ArgumentTypeError(f"'{min(unknown)}' is none of {', '.join(PARTS)}")
    return text.split(",")


def parse_results(text: str) -> Json:
    try:
        results: Json = json.loads(Path(text).read_text())
    except (OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(f"cannot read '{text}': {error}") from error
    if not isinstance(results, dict) or "rows" not in results:
        raise argparse.ArgumentTypeError(f"'{text}' holds no results of this benchmark")
    return results


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--size", type=parse_size, help="bytes each way (16G; simulated, 128M)")
    add("--only", type=parse_parts, default=list(PARTS), help=f"some of {', '.join(PARTS)}")
    add("--long", action="store_true", help="measure three times as long")
    default = BUILD / "bench.json"
    add("--json", type=Path, default=default, metavar="FILE", help="where to write all figures")
    add("--plot", type=Path, metavar="FILE", help="draw the hand-over's timeline there, as SVG")
    add("--latency-plot", type=Path, metavar="FILE", help="the same for a server's latencies")
    add("--servers-plot", type=Path, metavar="FILE", help="the same for the six servers")
    add("--load", type=parse_results, metavar="FILE", help="show a saved run; measure nothing")
    arguments = parser.parse_args()
    files = {option: vars(arguments)[option[2:].replace("-", "_")] for option in PLOTS}
    arguments.plots = {option: file for option, file in files.items() if file}
    for option in arguments.plots:
        if not arguments.load and (part := PLOTS[option][0]) not in arguments.only:
            parser.error(f"{option} needs the part '{part}', or --load with a run that had it")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the machine is closed
    results = arguments.load or run(arguments.only, arguments.size, arguments.long, arguments.json)

    print("\n" + json.dumps({"rows": results["rows"]}))
    print(f"\n{heading(results)}\n{table_text(results['rows'])}")
    if not arguments.load:
        print(f"\nIt took {results['wall_seconds']:.0f} s. All figures are in {arguments.json}.")
    undrawn = []
    for option, file in arguments.plots.items():
        part, figure, draw = PLOTS[option]
        if figure in results.get(part, {}):
            file.write_text(draw(results))
        else:
            undrawn.append(f"{option} has no figures of the part '{part}' to draw")
    if undrawn:
        sys.exit("\n".join(undrawn))
    return int(not arguments.load and any(row["verdict"] == "failed" for row in results["rows"]))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as failure:
        sys.exit(str(failure))
    except KeyboardInterrupt:
        sys.exit("interrupted; the parts that ended are saved")
