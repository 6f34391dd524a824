"""One hand-over, event by event, from the library's debug log."""

from __future__ import annotations

import re
import time

from bench.handover import baseline
from bench.rig import Part, Rig, elapsed
from bench.table import Row
from tests.harness import Json

EVENT = re.compile(r"timeline (\w+) (\d+) (\d+)$", re.MULTILINE)


def measure(rig: Rig) -> Json:
    tenants, foreign = rig.rivals(env={"COTENANT_LOG": "debug"})
    rig.shrink(foreign, rig.size)
    rig.set_turn("1ms")
    for tenant in tenants:
        tenant.occupy(rig.size)
    tenants[0].take()
    call = tenants[1].take()
    time.sleep(0.05)  # the last lines may be written after the call has returned

    events = [
        {"event": name, "ms": (int(at) - call["began"]) / 1e6, "bytes": int(size)}
        for tenant in tenants
        for name, at, size in EVENT.findall(tenant.child.stderr)
        if int(at) >= call["began"]
    ]
    if missing := {"released", "mapped"} - {event["event"] for event in events}:
        return {"error": f"the library logged no '{min(missing)}' event"}
    return {"seconds": elapsed(call), "events": sorted(events, key=lambda event: event["ms"])}


def rows(figures: Json, results: Json) -> list[Row]:
    events = figures["events"]
    firsts = {event["event"]: event["ms"] for event in reversed(events)}
    lasts = {event["event"]: event["ms"] for event in events}
    spans = [
        f"{name} {firsts[name]:.1f}" + (f" to {last:.1f}" if last != firsts[name] else "")
        for name, last in lasts.items()
    ]
    note = f"In ms from the taker's call: {', '.join(spans)}."
    unlogged = baseline(results, "cotenant", "rewritten")
    return [Row("Hand-over with its timeline", figures["seconds"], unlogged, "unlogged", note=note)]


TIMELINE = Part("A hand-over's timeline", measure, rows)
