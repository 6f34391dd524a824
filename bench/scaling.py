"""How the policy and the address map bear ten times the load. Neither needs a GPU."""

from __future__ import annotations

import statistics

from bench.rig import Part, Rig
from bench.table import Row, amount_text, at_most, at_most_times
from tests.harness import PROGRAMS, Json

# Ten times the size may cost somewhat over ten times: trees deepen, and caches miss.
ABOUT_TEN_TIMES = at_most_times(20)


def measure_policy(rig: Rig) -> Json:
    def with_tenants(count: int) -> Json:
        figures = rig.figures_of(PROGRAMS / "bench_policy", count)
        times = sorted(figures["decisions"])
        return {
            **figures,
            "decisions": len(times),
            "mean": statistics.mean(times),
            "p99": times[len(times) * 99 // 100],
            "worst": times[-1],
        }

    return {str(count): with_tenants(count) for count in (100, 1000)}


def policy_rows(figures: Json, results: Json) -> list[Row]:
    few, many = figures["100"], figures["1000"]
    note = (
        f"Half of them wait. {many['decisions']} decisions, with {many['evictions']} evictions; "
        f"the slowest took {amount_text(many['worst'])}."
    )
    work, against = "A decision, 1,000 tenants", "100 tenants"
    return [
        Row(f"{work}, p99", many["p99"], target=at_most(1e-3), note=note, needs_gpu=False),
        Row(f"{work}, mean", many["mean"], few["mean"], against, ABOUT_TEN_TIMES, needs_gpu=False),
    ]


def measure_span(rig: Rig) -> Json:
    program = PROGRAMS / "bench_span"
    return {str(count): rig.figures_of(program, count)["seconds"] for count in (10_000, 100_000)}


def span_rows(figures: Json, results: Json) -> list[Row]:
    work, note = "Address map, 100,000 allocations", "Insert, find and remove each, at random."
    few, many = figures["10000"], figures["100000"]
    return [Row(work, many, few, "10,000", ABOUT_TEN_TIMES, note=note, needs_gpu=False)]


POLICY = Part("The policy", measure_policy, policy_rows)
SPAN = Part("The address map", measure_span, span_rows)
