"""The sites of a C program: each route to memory, and what becomes of the record."""

import os
import re
import shutil
import signal
import stat
import subprocess
from pathlib import Path

import pytest
import siting
from harness import COTENANT, MIB, PROGRAMS, footprint, grown, is_sanitized, process_state
from siting import functions, sites_of, unknown_bytes

ROUTES = PROGRAMS / "sites_routes"
SOURCE = siting.FOLDER / "routes.c"


def line_of(comment):
    lines = SOURCE.read_text().splitlines()
    (number,) = (i for i, text in enumerate(lines, 1) if text.endswith(f"/* {comment} */"))
    return number


def places(site):
    """Its lines in the program's source."""
    return [frame["line"] for frame in site["frames"] if (frame["file"] or "").endswith("routes.c")]


def sites_at(profile, comment):
    return [site for site in sites_of(profile) if line_of(comment) in places(site)]


def site_at(profile, comment):
    (site,) = sites_at(profile, comment)
    return site


def amounts(site):
    return [size / MIB for _, size in site["history"]]


def folder_of(pid):
    variables = Path(f"/proc/{pid}/environ").read_text().split("\0")
    return Path(next(v for v in variables if v.startswith("COTENANT_SITES_DIR=")).split("=")[1])


@pytest.mark.tsan
def test_each_route_has_its_line_and_its_unwritten_bytes(machine):
    profile = siting.run(machine, ROUTES, "every_route")
    for comment, call, held, never_written in [
        ("plain", "cuMemAlloc_v2", 32, 23),
        ("pitch", "cuMemAllocPitch_v2", 6, 6),
        ("small written", "cuMemAlloc_v2", 8, 0),
        ("small blank", "cuMemAlloc_v2", 8, 8),
        ("returned", "cuMemAllocAsync", 0, 0),
        ("reused", "cuMemAllocAsync", 14, 14),
        ("handle", "cuMemCreate", 18, 18),
        ("managed", "cuMemAllocManaged", 20, None),
        ("method", "cuMemAlloc_v2", 10, 0),
        ("realigned", "cuMemAlloc_v2", 12, 12),
    ]:
        sites = sites_at(profile, comment)  # the compiler may unroll a loop
        unwritten = [site["never_written_bytes"] for site in sites]
        assert sum(site["bytes_at_peak"] for site in sites) == held * MIB, comment
        assert (None if None in unwritten else sum(unwritten) / MIB) == never_written, comment
        assert {(functions(site)[-1], site["kind"]) for site in sites} == {(call, "allocation")}
        assert {places(site)[0] for site in sites} == {line_of("main")}

    method = site_at(profile, "method")
    names = ["main", "every_route", "model::Cache::grow", "inlined", "cuMemAlloc_v2"]
    assert functions(method)[-5:] == names
    assert places(method)[-2:] == [line_of("method"), line_of("inlined")]
    assert method["frames"][-2]["library"] == str(ROUTES)
    assert not any(site["no_python_frames"] for site in sites_of(profile))
    assert (unknown_bytes(profile), profile["site_notes"]) == (0, [])


def test_a_scan_between_two_peaks_counts_for_the_second(machine):
    site = site_at(siting.run(machine, ROUTES, "later_peak"), "below the old peak")
    assert site["never_written_bytes"] == 10 * MIB


@pytest.mark.parametrize("options", [[], ["--memory", "400M"]])
def test_what_the_driver_takes_goes_to_the_call_that_caused_it(machine, options):
    profile = siting.run(machine, ROUTES, "driver", options=options)
    for comment, call, held in [
        ("context", "cuDevicePrimaryCtxRetain", [8]),
        ("unloaded module", "cuModuleLoadData", [4, 0]),
        ("module", "cuModuleLoadData", [6]),
        ("stack", "cuLaunchKernel", [64]),
        ("the driver's pool", "cuMemAllocFromPoolAsync", [32]),
    ]:
        site = site_at(profile, comment)
        assert (site["kind"], functions(site)[-1]) == ("driver", call)
        assert site["bytes_at_peak"] == held[-1] * MIB
        assert amounts(site)[: len(held)] == held
    assert unknown_bytes(profile) == 0


def test_a_killed_program_keeps_its_peak_its_refusal_and_its_history(machine):
    profile = siting.run(machine, ROUTES, "refused", status=128 + signal.SIGKILL)
    figures = {
        comment: (site["bytes_at_peak"] / MIB, site["bytes_at_failure"] / MIB, amounts(site))
        for comment in ("kept", "spike", "afterwards", "refused")
        for site in [site_at(profile, comment)]
    }
    assert figures == {
        "kept": (16, 16, [16, 0]),
        "spike": (100, 0, [100, 0]),
        "afterwards": (0, 40, [40, 0]),
        "refused": (0, 0, []),
    }
    failed = profile["gpus"][0]["failed_request"]
    assert sites_of(profile)[failed["site"]] == site_at(profile, "refused")
    assert sum(site["bytes_at_failure"] for site in sites_of(profile)) == failed["held_bytes"]


def test_a_launch_that_finds_no_room_for_its_stacks_is_the_refused_site(simulate):
    profile = siting.run(simulate(memory="48M"), ROUTES, "refused_launch")
    refused = sites_of(profile)[profile["gpus"][0]["failed_request"]["site"]]
    assert (places(refused)[-1], functions(refused)[-1]) == (line_of("no stack"), "cuLaunchKernel")


def test_libraries_keep_their_names_when_unloaded(machine):
    plugins = [PROGRAMS / f"sites_{name}.so" for name in ("first", "other")]
    other, first = sites_of(siting.run(machine, ROUTES, "plugins", *plugins))[:2]
    assert functions(first)[-3:] == ["plugin_hold", "in_first_plugin", "cuMemAlloc_v2"]
    assert functions(other)[-3:] == ["plugin_hold", "in_other_plugin", "cuMemAlloc_v2"]
    assert (first["bytes_at_peak"], other["bytes_at_peak"]) == (10 * MIB, 20 * MIB)


def test_a_library_that_was_overwritten_lends_no_false_names(machine):
    plugin = shutil.copy(PROGRAMS / "sites_first.so", machine.folder)
    child = siting.start(machine, ROUTES, "plugins", plugin)
    child.read_line()
    shutil.copyfile(PROGRAMS / "sites_other.so", plugin)
    site = sites_of(siting.finish(machine, child))[0]
    assert functions(site)[-4:] == ["plugins", None, None, "cuMemAlloc_v2"]
    assert site["frames"][-2]["library"] == plugin


@pytest.mark.skipif(is_sanitized(), reason="a sanitizer must be told of a change of stacks")
def test_a_fiber_is_followed_to_the_end_of_its_own_stack(machine):
    assert "on_fiber" in functions(site_at(siting.run(machine, ROUTES, "fiber"), "fiber"))


@pytest.mark.parametrize(
    ("library", "env", "pool", "switch"),
    [
        ("torch/lib/libc10_cuda.so", {}, "PyTorch", "PYTORCH_NO_CUDA_MEMORY_CACHING=1"),
        ("torch/lib/libc10_cuda.so", {"PYTORCH_NO_CUDA_MEMORY_CACHING": 1}, None, None),
        ("jax_plugins/xla_cuda_plugin.so", {}, "JAX", "XLA_PYTHON_CLIENT_ALLOCATOR=platform"),
        ("torch/lib/libcublas.so", {}, None, None),
    ],
)
def test_a_frameworks_pool_is_named_with_its_switch(machine, library, env, pool, switch):
    path = machine.folder / library
    path.parent.mkdir(parents=True)
    shutil.copy(PROGRAMS / "sites_first.so", path)
    profile = siting.run(machine, ROUTES, "plugins", path, env=env)
    site = sites_of(profile)[0]
    assert (site["kind"], site["pool"]) == ("pool" if pool else "allocation", pool)
    assert [switch in note for note in profile["site_notes"]] == [True] * bool(pool)


@pytest.mark.parametrize(
    ("change", "pool"),
    [
        ("--redefine-sym=in_first_plugin=SingleDeviceMemoryPool__try_malloc", "CuPy"),
        ("--redefine-sym=in_first_plugin=memory__malloc", None),  # after set_allocator(None)
        ("--strip-all", "CuPy"),
    ],
)
def test_cupy_has_a_pool_unless_its_names_say_otherwise(machine, change, pool):
    path = machine.folder / "cupy_backends/cupy/cuda/memory.so"
    path.parent.mkdir(parents=True)
    subprocess.run(["objcopy", change, PROGRAMS / "sites_first.so", path], check=True)
    assert sites_of(siting.run(machine, ROUTES, "plugins", path))[0]["pool"] == pool


def test_the_calls_of_a_stripped_program_are_told_apart_by_address(machine):
    stripped = machine.folder / "bare"
    subprocess.run(["strip", "-o", stripped, ROUTES], check=True)
    profile = siting.run(machine, stripped, "refused", status=128 + signal.SIGKILL)
    text = machine.cli("report", machine.folder / "sites.json").stdout
    for size, comment in (100, "spike"), (16, "kept"):
        (site,) = (site for site in sites_of(profile) if site["bytes_at_peak"] == size * MIB)
        addresses = [hex(frame["address"]) for frame in site["frames"] if "address" in frame]
        assert re.search(rf" {size} MiB .* bare\+{addresses[-1]}\n", text)
        lines = subprocess.check_output(["addr2line", "-ie", ROUTES, *addresses], text=True)
        assert re.search(rf"routes.c:{line_of(comment)}\b", lines)


def test_the_record_is_private_stays_its_size_and_outlasts_a_stopped_reader(machine):
    child = siting.start(machine, ROUTES, "churn")
    child.read_line()
    child.send("100")
    pid = int(child.read_line())
    folder = folder_of(pid)
    (journal,) = folder.iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, journal)] == [0o700, 0o600]
    size, before = journal.stat().st_size, footprint(pid)

    child.signal(signal.SIGSTOP)
    machine.wait_until(lambda: process_state(child.pid) == "T", "the profile to stop")
    child.send("9000")
    child.read_line()
    child.signal(signal.SIGCONT)
    assert (journal.stat().st_size, grown(before, footprint(pid))) == (size, [])

    profile = siting.finish(machine, child)
    assert site_at(profile, "after churning")["bytes_at_peak"] == 20 * MIB
    assert all(len(site["history"]) <= 512 for site in sites_of(profile))
    assert ["faster than" in note for note in profile["site_notes"]] == [True]
    assert not folder.exists()


def test_a_record_that_the_program_has_overwritten_does_no_harm(machine):
    child = siting.start(machine, ROUTES, "churn")
    child.read_line()
    child.signal(signal.SIGSTOP)
    machine.wait_until(lambda: process_state(child.pid) == "T", "the profile to stop")
    child.send("100")
    pid = int(child.read_line())
    (journal,) = folder_of(pid).iterdir()
    os.kill(pid, signal.SIGKILL)
    contents = bytearray(journal.read_bytes())
    contents[600::13] = b"\xa7" * len(contents[600::13])
    with journal.open("r+b") as file:
        file.write(contents)
    child.signal(signal.SIGCONT)
    profile = siting.finish(machine, child, 128 + signal.SIGKILL)
    assert profile["gpus"][0]["peak_allocated_bytes"] == 12 * MIB


@pytest.mark.parametrize(
    "hindrance", ['chmod 755 "$COTENANT_SITES_DIR"', 'rmdir "$COTENANT_SITES_DIR"']
)
def test_nothing_is_written_to_a_folder_that_is_open_or_gone(machine, hindrance):
    profile = siting.run(machine, "sh", "-c", f'{hindrance} && exec "$0" spike', ROUTES)
    assert unknown_bytes(profile) == profile["gpus"][0]["peak_bytes"] == 124 * MIB
    assert ["No sites were recorded" in note for note in profile["site_notes"]] == [True]


@pytest.mark.skipif(is_sanitized(), reason="a sanitizer makes frames larger")
def test_the_smallest_stack_of_a_thread_is_enough(machine):
    # Lazy binding saves the processor's registers on the stack, and some have very many.
    child = siting.start(machine, PROGRAMS / "sites_small_stack", env={"LD_BIND_NOW": "1"})
    assert unknown_bytes(siting.finish(machine, child)) == 0
    assert int(child.stdout.split()[0]) < 16 * 1024


def test_an_attached_profile_says_why_it_has_no_sites(machine):
    tenant = machine.workload()
    tenant.hold(20 * MIB)
    path = machine.folder / "sites.json"
    words = "--attach", tenant.pid, "--duration", "100ms", "--json", path
    profile = siting.finish(machine, machine.spawn(COTENANT, "profile", *words))
    (site,) = sites_of(profile)
    assert (site["kind"], amounts(site)[-1]) == ("unknown", 28)
    assert ["only for a command" in note for note in profile["site_notes"]] == [True]
    assert "cotenant-sites" not in Path(f"/proc/{tenant.pid}/maps").read_text()


def test_each_card_has_its_own_sites(simulate):
    machine = simulate(gpus=2)
    script = 'CUDA_VISIBLE_DEVICES=1 "$0" spike && CUDA_VISIBLE_DEVICES=0 "$0" driver'
    first, second = siting.run(machine, "sh", "-c", script, ROUTES)["gpus"]
    assert places(first["sites"][0])[-1] == line_of("stack")
    assert places(second["sites"][0])[-1] == line_of("spike")


def test_sites_move_with_their_process(simulate):
    machine = simulate(gpus=2)
    child = siting.start(machine, ROUTES, "churn")
    child.read_line()
    child.send("0")
    machine.cli("move", child.read_line(), "--to", 1)
    child.send("0")
    child.read_line()
    moved_to = siting.finish(machine, child)["gpus"][1]
    largest = moved_to["sites"][0]
    assert (places(largest)[-1], largest["bytes_at_peak"]) == (line_of("after churning"), 20 * MIB)


def test_a_program_whose_main_thread_has_ended_has_its_lines(machine):
    site = site_at(siting.run(machine, ROUTES, "without_main"), "without main")
    assert site["bytes_at_peak"] == 10 * MIB
