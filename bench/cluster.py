"""What placement and rebalancing save on 8 GPUs, on a virtual clock. It needs no GPU."""

from __future__ import annotations

from bench.rig import Part, Rig
from bench.table import Row, amount_text, at_most, at_most_times
from tests.harness import PROGRAMS, Json

SEEDS = range(1, 21)
JOBS = 200
STRATEGIES = "round_robin", "placement", "rebalancing"


def measure_cluster(rig: Rig) -> Json:
    runs = [rig.figures_of(PROGRAMS / "bench_cluster", seed, JOBS) for seed in SEEDS]
    times = sorted(rig.figures_of(PROGRAMS / "bench_policy", 1000, 8)["decisions"])
    return {
        **{
            strategy: {key: sum(run[strategy][key] for run in runs) for key in runs[0][strategy]}
            for strategy in STRATEGIES
        },
        "runs": runs,
        "decisions": {"p999": times[len(times) * 999 // 1000], "worst": times[-1]},
    }


def cluster_rows(figures: Json, results: Json) -> list[Row]:
    jobs = len(figures["runs"]) * JOBS
    baseline, placed, rebalanced = (figures[strategy]["waited"] / jobs for strategy in STRATEGIES)
    ratios = [
        run["rebalancing"]["waited"] / run["round_robin"]["waited"] for run in figures["runs"]
    ]
    workload = (
        f"The mean of {len(ratios)} seeds of {JOBS} jobs on 8 GPUs; "
        f"a job runs for {amount_text(figures['round_robin']['ran'] / jobs)}."
    )
    moves = (
        f"{figures['rebalancing']['moves']} moves, whose time counts as waiting. "
        f"The ratios of single seeds are from {min(ratios):.3f} to {max(ratios):.3f}."
    )
    work, against, decisions = "A job's waiting", "round robin", figures["decisions"]
    return [
        Row(f"{work}, placed", placed, baseline, against, note=workload, needs_gpu=False),
        Row(
            f"{work}, placed and rebalanced",
            rebalanced,
            baseline,
            against,
            at_most_times(0.1),
            note=moves,
            needs_gpu=False,
        ),
        Row(
            "A decision with rebalancing, 1,000 tenants, p99.9",
            decisions["p999"],
            target=at_most(1e-3),
            note=f"In processor time, on 8 GPUs. The slowest took {amount_text(decisions['worst'])}.",
            needs_gpu=False,
        ),
    ]


CLUSTER = Part("Several GPUs", measure_cluster, cluster_rows)
