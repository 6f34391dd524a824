"""The rows of the result: each a figure beside its baseline, judged against a target."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tests.harness import Json


@dataclass(frozen=True)
class Target:
    """`holds` gets the figure and the baseline, which is NaN if the target needs none."""

    text: str
    holds: Callable[[float, float], bool]
    needs_baseline: bool = True


def at_most_times(ratio: float) -> Target:
    return Target(f"<= {ratio:g}x", lambda figure, baseline: figure <= ratio * baseline)


def at_least_times(ratio: float) -> Target:
    return Target(f">= {ratio:g}x", lambda figure, baseline: figure >= ratio * baseline)


def within(share: float) -> Target:
    return Target(f"+-{share:.0%}", lambda figure, baseline: abs(figure / baseline - 1) <= share)


def at_most(limit: float, unit: str = "s") -> Target:
    return Target(f"<= {amount_text(limit, unit)}", lambda figure, _: figure <= limit, False)


def at_most_more(margin: float, unit: str = "s") -> Target:
    text = f"<= +{amount_text(margin, unit)}"
    return Target(text, lambda figure, baseline: figure <= baseline + margin)


@dataclass(frozen=True)
class Row:
    work: str
    figure: float
    baseline: float | None = None
    against: str = ""  # what the baseline is
    target: Target | None = None
    unit: str = "s"
    note: str = ""
    needs_gpu: bool = True

    def verdict(self) -> str | None:
        if not self.target:
            return None
        if self.target.needs_baseline and not self.baseline:
            return "no baseline"
        return "met" if self.target.holds(self.figure, self.baseline or math.nan) else "missed"

    def as_json(self, simulated: bool) -> Json:
        return {
            "work": self.work,
            "figure": self.figure,
            "unit": self.unit,
            "baseline": self.baseline,
            "against": self.against,
            "ratio": self.figure / self.baseline if self.baseline else None,
            "target": self.target.text if self.target else None,
            "verdict": self.verdict(),
            "simulated": simulated and self.needs_gpu,
            "note": self.note,
        }


def unmeasured(work: str, verdict: str, why: str) -> Json:
    """The row of a part that failed or was skipped."""
    return {**Row(work, 0, note=why).as_json(False), "figure": None, "verdict": verdict}


SCALES: dict[str, list[tuple[float, str]]] = {
    "s": [(1, "s"), (1e-3, "ms"), (1e-6, "us")],
    "bytes": [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB"), (1, "B")],
}


def amount_text(amount: float | None, unit: str = "s") -> str:
    if amount is None:
        return "-"
    scales = SCALES.get(unit, [(1, unit)])
    factor, name = next((scale for scale in scales if abs(amount) >= scale[0]), scales[-1])
    return f"{amount / factor:.4g} {name}".rstrip()


def size_text(size: float) -> str:
    return amount_text(size, "bytes")


def cells(row: Json) -> list[str]:
    verdict = row["verdict"] or ""
    return [
        row["work"],
        amount_text(row["figure"], row["unit"]),
        amount_text(row["baseline"], row["unit"]),
        row["against"],
        "-" if row["ratio"] is None else f"{row['ratio']:.3f}",
        row["target"] or "",
        f"{verdict} (simulated)".lstrip() if row["simulated"] else verdict,
    ]


def table_text(rows: Sequence[Json]) -> str:
    """The table, and under it the rows' notes by number."""
    notes = list(dict.fromkeys(row["note"] for row in rows if row["note"]))
    lines = [["Work", "Figure", "Baseline", "", "Ratio", "Target", "Verdict"], *map(cells, rows)]
    for line, row in zip(lines[1:], rows, strict=True):
        line[0] += f" [{notes.index(row['note']) + 1}]" if row["note"] else ""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    layout = "  ".join(f"{{:{side}{width}}}" for side, width in zip("<>><><<", widths, strict=True))
    table = [layout.format(*line).rstrip() for line in lines]
    return "\n".join(table + [f"[{number}] {note}" for number, note in enumerate(notes, 1)])
