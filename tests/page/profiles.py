"""Made-up profiles, and their pages."""

import json
import subprocess

from harness import GIB, MIB, PROGRAMS, TIMEOUT

RENDER = PROGRAMS / "page" / "page_render"
WEEK = 7 * 86400
HOSTILE = "</title></pre></script><script>alert(1)</script><img src=x onerror=\"a('b')\">&amp;<!--"


def parts(written, blank=GIB):
    return {
        "context_bytes": 520 * MIB,
        "code_and_stack_bytes": 300 * MIB,
        "written_bytes": written,
        "never_written_bytes": blank,
        "rounding_bytes": 40 * MIB,
    }


def sample(seconds, figures):
    gpu = {"uuid": "GPU-1", "total_bytes": sum(figures.values()), **figures}
    return {"seconds": seconds, "host_rss_bytes": 3 * GIB, "gpus": [gpu]}


def profile(count=2000, seconds=WEEK):
    """Level, but for a spike of a millisecond in one sample, a third of the way in."""
    level, top = parts(4 * GIB), parts(12 * GIB)
    steady, peak = sum(level.values()), sum(top.values())
    at = seconds * (count // 3) / max(count, 1)
    spike = {"name": "spike", "start_seconds": at, "seconds": 0.001, "peak_bytes": peak}
    gpu = {
        "index": 0,
        "uuid": "GPU-1",
        "name": "A card",
        "total_bytes": 80 * GIB,
        "reserved_bytes": 480 * MIB,
        "foreign_bytes": 2 * GIB,
        "limit_bytes": 16 * GIB,
        "peak_bytes": peak,
        "peak_seconds": at,
        "steady_bytes": steady,
        **top,
        "peak_spilled_bytes": 0,
        "suggested_memory_bytes": 14900 * MIB,
        "copies_that_fit": 5,
        "spikes": [{**spike, "above_steady_bytes": peak - steady}],
        "failed_request": {"bytes": 7 * GIB, "at_seconds": seconds, "count": 3, "held_bytes": peak},
    }
    host = {"heap_bytes": 2 * GIB, "pinned_bytes": 256 * MIB, "cuda_library_bytes": 600 * MIB}
    host |= {"other_file_bytes": 166 * MIB, "cotenant_bytes": 2 * MIB}
    mapped = {"total_bytes": 9 * GIB} | {key: 3 * size for key, size in host.items()}
    return {
        "version": 1,
        "command": ["python", "train.py"],
        "job": "python",
        "attached": False,
        "exit_status": 1,
        "signal": None,
        "duration_seconds": seconds,
        "tenants": 1,
        "gpus": [gpu],
        "host": {"peak_rss_bytes": 3 * GIB, **host, "mapped": mapped},
        "samples": [
            sample(seconds * i / count, top if i == count // 3 else level) for i in range(count)
        ],
        "advice": ["Some advice."],
        "notes": ["A note."],
    }


def replaced(value, kinds, new):
    """A copy with `new` for every leaf of these types."""
    if isinstance(value, dict):
        return {key: replaced(member, kinds, new) for key, member in value.items()}
    if isinstance(value, list):
        return [replaced(member, kinds, new) for member in value]
    return new if isinstance(value, kinds) else value


def render(figures, *job):
    """Fails unless the page is UTF-8."""
    text = json.dumps(figures).encode()
    return subprocess.check_output([RENDER, *job], input=text, timeout=TIMEOUT).decode()
