"""Unmodified framework programs compute the same bits under cotenant as alone.

The programs stop at named pauses (programs/steps.py). Stepping two of them together proves that
both hold their memory at the same time. Loading a framework takes longer than most of the tests, so
all programs are started at once, and wait at their first pause, before they touch the GPU.
"""

import collections
import importlib.util
import sys
from pathlib import Path

import pytest
from harness import Machine

pytestmark = pytest.mark.gpu

FOLDER = Path(__file__).with_name("programs")
TIMEOUT = 60

# The package that it needs, the script and its arguments.
JOBS = {
    "torch-a": ("torch", "torch_train.py", 1),
    "torch-b": ("torch", "torch_train.py", 2),
    "jax": ("jax", "jax_job.py"),
    "cupy": ("cupy", "cupy_job.py"),
    "graph": ("torch", "torch_graph.py"),
    "triton": ("triton", "triton_kernel.py"),
}
NEIGHBOURS = ["torch-b", "jax", "cupy"]


class Job:
    def __init__(self, machine, name, cotenant):
        _, script, *arguments = JOBS[name]
        self.child = machine.spawn(sys.executable, FOLDER / script, *arguments, cotenant=cotenant)
        self.pause = None

    @property
    def done(self):
        return self.pause.startswith("checksum")

    def wait(self):
        self.pause = self.child.read_line(TIMEOUT)


@pytest.fixture(scope="module")
def real_machine(request):
    machine = Machine()
    request.addfinalizer(machine.close)
    # Any setting keeps the daemon up between the tests.
    machine.cli("set", "--turn", "auto")
    return machine


@pytest.fixture(scope="module")
def loaded(request, real_machine):
    """A job for each (name, cotenant) that the selected tests will start."""
    wanted, solos = [], set()
    for item in request.session.items:
        if item.module is request.module:
            if "name" in item.callspec.params:
                wanted += [(item.callspec.params["name"], cotenant) for cotenant in (False, True)]
            else:
                pair = {"torch-a", item.callspec.params["neighbour"]}
                managed = "solo" in item.fixturenames
                wanted += [(name, managed) for name in pair]
                solos |= pair if managed else set()
    jobs = collections.defaultdict(list)
    for key in wanted + [(name, False) for name in solos]:
        jobs[key].append(Job(real_machine, *key))
    return jobs


@pytest.fixture
def start(real_machine, loaded):
    """Gives jobs at their first pause, and ends them after the test."""
    started = []

    def start(*names, cotenant):
        for package, *_ in map(JOBS.get, names):
            if not importlib.util.find_spec(package):
                pytest.skip(f"needs {package}")
        for name in names:
            spare = loaded[name, cotenant]
            started.append(spare.pop() if spare else Job(real_machine, name, cotenant))
            started[-1].wait()
        return started[len(started) - len(names) :]

    yield start
    for job in started:
        job.child.end()
        print(job.child)
    for log in real_machine.runtime_dir.glob("*.log"):
        print(log.read_text(errors="replace")[-2000:])


def step(*jobs):
    for job in jobs:
        job.child.send("go")
    for job in jobs:
        job.wait()


@pytest.fixture(scope="session")
def known_checksums():
    return {}


@pytest.fixture
def solo(start, known_checksums):
    """Gives the checksums of native runs on an empty card, each made once."""

    def checksums(*names):
        missing = [name for name in names if name not in known_checksums]
        for name, job in zip(missing, start(*missing, cotenant=False), strict=True):
            while not job.done:
                step(job)
            job.child.finish(TIMEOUT)
            known_checksums[name] = job.pause
        return [known_checksums[name] for name in names]

    return checksums


@pytest.mark.parametrize("neighbour", NEIGHBOURS)
def test_a_pair_does_not_fit_without_cotenant(start, neighbour):
    first, training = start(neighbour, "torch-a", cotenant=False)
    step(first)
    assert training.child.wait(TIMEOUT) != 0
    assert "out of memory" in training.child.stderr


@pytest.mark.parametrize("neighbour", NEIGHBOURS)
def test_a_pair_finishes_with_its_solo_checksums(real_machine, start, solo, neighbour):
    expected = solo("torch-a", neighbour)
    assert expected[0] != expected[1]
    jobs = start("torch-a", neighbour, cotenant=True)
    while not jobs[0].done:
        step(*jobs)
    tenants = [real_machine.tenant(job.child.pid) for job in jobs]
    total = real_machine.status()["gpus"][0]["total_bytes"]
    print(*tenants, sep="\n")

    assert [job.pause for job in jobs] == expected
    for job, tenant in zip(jobs, tenants, strict=True):
        job.child.finish(TIMEOUT)
        assert tenant["allocated_bytes"] > 0.55 * total
        assert tenant["evictions"] > 0
        assert tenant["copied_in_bytes"] > 0


@pytest.mark.parametrize("name", ["graph", "triton"])
def test_native_results_after_an_eviction(real_machine, start, name):
    jobs = native, managed = start(name, cotenant=False) + start(name, cotenant=True)
    step(*jobs)
    evicted = []
    while not native.done:
        real_machine.evict(managed.child.pid)
        evicted.append(real_machine.tenant(managed.child.pid))
        step(*jobs)

    assert managed.pause == native.pause
    assert [tenant["evictions"] for tenant in evicted] == [1, 2]
    for tenant in evicted:
        assert tenant["swapped_bytes"] == tenant["allocated_bytes"] > 0
    for job in jobs:
        job.child.finish(TIMEOUT)
