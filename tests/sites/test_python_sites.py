"""Python frames, held against what each interpreter says of its own stack."""

import itertools
import json
import re
import signal
import sys
from pathlib import Path

import pytest
import siting
from harness import MIB, PROGRAMS, ROOT, is_sanitized
from siting import functions, sites_of, unknown_bytes

pytestmark = pytest.mark.skipif(
    is_sanitized("tsan"), reason="Python is not built with ThreadSanitizer"
)

SCRIPTS = siting.FOLDER / "programs"
VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t"]
MOST_FRAMES = 200


@pytest.fixture
def machine(simulate):
    machine = simulate(memory="1G")
    machine.env["ASAN_OPTIONS"] += ":detect_leaks=0"  # Python's own
    machine.env["PYTHONDONTWRITEBYTECODE"] = "1"
    return machine


def home(version):
    folder = ROOT / "build/pythons" / version
    if not (folder / "bin/python").exists():
        pytest.skip(f"needs CPython {version}: run scripts/get-pythons.sh, which uses micromamba")
    return folder


def python(version):
    return sys.executable if version == "own" else home(version) / "bin/python"


def python_frames(site):
    frames = [frame for frame in site["frames"] if frame["language"] == "python"]
    return [[frame["function"], frame["file"], frame["line"]] for frame in frames]


def check_stacks(machine, *argv, **how):
    """Returns the profile. Each amount that the program holds has the stack that it printed."""
    child = siting.start(machine, *argv, **how)
    profile = siting.finish(machine, child)
    recorded = {}
    for site in sites_of(profile):
        if site["kind"] == "allocation":
            sizes = [0] + [size for _, size in site["history"]]
            recorded.update({new - old: site for old, new in itertools.pairwise(sizes)})
    printed = [json.loads(line) for line in child.stdout.splitlines()]
    assert printed
    for size, frames in printed:
        found = python_frames(recorded[size])
        assert [frame[0] for frame in found[-3:]] == ["hold", "allocate", "call"]
        assert found[:-3] == frames[3 - MOST_FRAMES :]
        is_cut = functions(recorded[size])[0] == "(outer frames left out)"
        assert is_cut == (len(frames) + 3 > MOST_FRAMES)
        assert not recorded[size]["no_python_frames"]
    assert (unknown_bytes(profile), profile["site_notes"]) == (0, [])
    return profile


def check_shapes(machine, *argv, **how):
    profile = check_stacks(machine, *argv, SCRIPTS / "shapes.py", **how)
    (site,) = (site for site in sites_of(profile) if "compare" in functions(site))
    # Python calls C, which calls Python, which calls the driver.
    languages = "".join(frame["language"][0] for frame in site["frames"])
    assert re.fullmatch("n+pn+p{5}n+", languages)
    inner = site["frames"][languages.index("p") :]
    assert any("qsort" in (frame["function"] or "") for frame in inner)
    assert not any(re.match("(lib)?python", Path(frame["library"] or "").name) for frame in inner)


@pytest.mark.parametrize("version", ["own", *VERSIONS])
def test_every_shape_of_stack_is_read_as_the_interpreter_reads_it(machine, version):
    check_shapes(machine, python(version))


def test_the_programs_descriptors_are_left_alone(machine):
    profile = siting.run(machine, sys.executable, SCRIPTS / "descriptors.py")
    assert any("afterwards" in functions(site) for site in sites_of(profile))


def test_a_sandbox_that_kills_for_reading_another_process_changes_nothing(machine):
    check_stacks(machine, sys.executable, SCRIPTS / "sandbox.py", "process_vm_readv", "kill")


def test_a_sandbox_that_refuses_all_careful_reads_costs_only_other_threads_frames(machine):
    profile = siting.run(machine, sys.executable, SCRIPTS / "sandbox.py", "pread64", "refuse")
    named = {name for site in sites_of(profile) for name in functions(site)}
    assert "recurse" in named and "on_thread" not in named
    assert "could not read its own memory" in " ".join(profile["site_notes"])


@pytest.mark.parametrize("version", ["3.10", "3.13"])
def test_an_interpreter_in_a_shared_library_is_read_too(machine, version):
    library = home(version) / f"lib/libpython{version}.so"
    check_shapes(machine, PROGRAMS / "sites_embedder", library, env={"PYTHONHOME": home(version)})


def test_an_interpreter_may_come_and_go_while_another_thread_allocates(machine):
    argv = PROGRAMS / "sites_routes", "interpreters", home("3.13") / "lib/libpython3.13.so"
    profile = siting.run(machine, *argv, env={"PYTHONHOME": home("3.13")})
    assert not any("unknown interpreter" in note for note in profile["site_notes"])


@pytest.mark.parametrize("version", VERSIONS)
def test_the_layout_is_that_of_the_interpreters_own_headers(machine, version):
    program, headers = machine.folder / "layout", home(version) / f"include/python{version}"
    machine.run("cc", "-w", f"-I{headers}", "-xc", siting.FOLDER / "layout.c.in", "-o", program)
    table = (ROOT / "src/preload/sites/python_layout.c").read_text()
    rows = [" ".join(row.split()) + "," for row in re.findall(r"\{(\.[^{}]*)\}", table)]
    assert machine.run(program).stdout.strip() in rows


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.13", "3.14t"])
def test_forks_and_finalization_among_allocating_threads_are_safe(machine, version):
    profile = siting.run(machine, python(version), SCRIPTS / "ending.py")
    assert any(functions(site).count("churn") == 151 for site in sites_of(profile))


def test_children_count_together_only_while_they_live_together(machine):
    child = siting.start(machine, sys.executable, SCRIPTS / "family.py")
    machine.wait_until(lambda: child.stdout, "the command")
    child.signal(signal.SIGSTOP)  # so that it learns of all three ends at once
    child.send("go")
    machine.wait_until(lambda: child.stdout.count("\n") == 4, "the children")
    child.signal(signal.SIGCONT)
    profile = siting.finish(machine, child)
    at_peak = {
        name: sum(site["bytes_at_peak"] for site in sites_of(profile) if name in functions(site))
        for name in ("first", "second", "third")
    }
    assert at_peak == {"first": 68 * MIB, "second": 88 * MIB, "third": 0}


def test_a_thread_with_no_python_frames_is_marked(machine):
    argv = sys.executable, SCRIPTS / "backward.py", PROGRAMS / "sites_first.so"
    forward, backward, context = sites_of(siting.run(machine, *argv))
    assert [site["no_python_frames"] for site in (forward, backward, context)] == [
        False,
        True,
        True,
    ]
    assert functions(backward)[-3:] == ["plugin_work", "in_first_plugin", "cuMemAlloc_v2"]
    assert [frame[0] for frame in python_frames(forward)] == ["<module>"]


def test_an_unknown_interpreter_gives_native_frames_and_says_so(machine):
    argv = python("3.9"), SCRIPTS / "backward.py", PROGRAMS / "sites_first.so"
    child = siting.start(machine, *argv)
    profile = siting.finish(machine, child)
    site = sites_of(profile)[0]
    assert (python_frames(site), site["no_python_frames"]) == ([], False)
    assert {"Py_RunMain", "plugin_hold"} <= set(functions(site))
    assert re.search(r"Python 3\.9\.\d+ is an unknown interpreter", " ".join(child.stderr.split()))


def test_past_the_most_sites_the_smallest_count_as_unknown(machine):
    profile = siting.run(machine, sys.executable, SCRIPTS / "crowd.py", "open")
    sites = sites_of(profile)
    assert (len(sites), sites[0]["bytes_at_peak"], sites[0]["kind"]) == (
        1000,
        10 * MIB,
        "allocation",
    )
    assert unknown_bytes(profile) == (2048 - 997) * 2048


def test_a_record_that_cannot_grow_says_so(machine):
    profile = siting.run(machine, sys.executable, SCRIPTS / "crowd.py", "closed")
    assert 10 * MIB < unknown_bytes(profile) < 14 * MIB
    assert ["no room" in note for note in profile["site_notes"]] == [True]
