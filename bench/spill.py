"""A job that peaks above the card, and then fits."""

from __future__ import annotations

import json
import sys
from pathlib import Path

from bench.handover import NO_TORCH, has_torch
from bench.rig import Part, Rig
from bench.table import Row, amount_text, at_most_times, size_text
from tests.harness import Json

SECONDS = {"none": 2, "emptied": 3, "cached": 20}


def measure(rig: Rig) -> Json:
    if not has_torch(rig):
        return NO_TORCH
    script = Path(__file__).with_name("torch_spike.py")
    card = rig.machine.status()["gpus"][0]["total_bytes"]

    def run(spike: str) -> Json:
        argv = sys.executable, script, card, spike, SECONDS[spike] * rig.plan.stretch
        how: Json = {"cotenant": spike != "none", "options": ["--memory", "150%"]}
        figures: Json = json.loads(rig.machine.run(*argv, timeout=180, **how).stdout)
        return figures

    return {spike: run(spike) for spike in SECONDS}


def rows(figures: Json, results: Json) -> list[Row]:
    def row(work: str, run: Json, target: float | None) -> Row:
        note = (
            f"It peaked at {size_text(run['peak_bytes'])}. The first step took "
            f"{amount_text(run['first_step'])}; slow ones ended after {run['settled_after']:.1f} s."
        )
        goal = at_most_times(target) if target else None
        return Row(work, run["step"], figures["none"]["step"], "native", goal, note=note)

    return [
        row("A step after a spike and empty_cache()", figures["emptied"], 1.05),
        row("A step after a spike that stays cached", figures["cached"], None),
    ]


SPILL = Part("A spike above the card", measure, rows)
