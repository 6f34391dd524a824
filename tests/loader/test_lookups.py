"""dlsym gives the same answers and errors with the library preloaded as without it."""

import pytest
from harness import LIBRARY
from loading import FOLDER, start, table

DRIVER, OURS, SECOND = "libcuda.so.1", LIBRARY.name, "libsecond.so"
FIRSTS = ["libfirst_O0.so", "libfirst_O2.so"]
# One that passes through, one that is gated, one that is handled.
DRIVER_NAMES = ["cuGetErrorName", "cuLaunchKernel", "cuMemAlloc_v2"]


def look_up(machine, script, preload):
    return table(start(machine, "lookups", *script.split(), preload=preload))


def as_native(machine, script, preload=(LIBRARY,)):
    """Returns the files in which the answers lie."""
    answers = look_up(machine, script, preload)
    assert answers == look_up(machine, script, [file for file in preload if file != LIBRARY])
    for file, error in answers:
        assert bool(file) != bool(error)
    return [file for file, _ in answers]


@pytest.mark.parametrize("first", FIRSTS)
@pytest.mark.parametrize("place", ["opened", "before us", "after us"])
@pytest.mark.parametrize("name", ["f", "cuFoo"])
def test_next_is_counted_from_the_library_that_asks(machine, first, place, name):
    preload = {
        "opened": [LIBRARY],
        "before us": [FOLDER / first, LIBRARY],
        "after us": [LIBRARY, FOLDER / first],
    }[place]
    script = f"open {first} its-next {name} its-next {name} its-default {name}"
    assert as_native(machine, script, preload) == [SECOND, SECOND, first]


@pytest.mark.parametrize("place", ["opened", "after us"])
def test_next_is_counted_so_for_a_name_of_the_drivers_too(machine, place):
    """Another interposer that is given its own function calls itself for ever."""
    preload = [LIBRARY] + [FOLDER / FIRSTS[1]] * (place == "after us")
    script = f"open {DRIVER} open {FIRSTS[1]} its-next cuMemsetD8_v2 its-next cuMemsetD8_v2"
    assert as_native(machine, script, preload) == [SECOND, SECOND]


@pytest.mark.parametrize("driver", ["", f"open {DRIVER}"], ids=["alone", "beside the driver"])
@pytest.mark.parametrize("name", ["cudnnFoo", "cuFoo", "cuMemsetD8_v2"])
def test_each_handle_gives_its_own(machine, driver, name):
    files = [*FIRSTS, SECOND, FIRSTS[0]]
    script = " ".join(f"open {file} handle {name}" for file in files)
    assert as_native(machine, f"{driver} {script}") == files


@pytest.mark.parametrize("driver", ["", f"global {DRIVER}"], ids=["alone", "beside the driver"])
@pytest.mark.parametrize("name", ["missing", "cudnnMissing", "cuMissing", "cu", "c"])
def test_a_missing_name_gives_natives_error(machine, driver, name):
    ways = ["handle", "default", "next", "its-default", "its-next"]
    script = " ".join(f"{way} {name} handle f" for way in ways)
    assert as_native(machine, f"{driver} open {SECOND} {script}") == ["", SECOND] * len(ways)


@pytest.mark.parametrize("name", DRIVER_NAMES)
def test_with_no_driver_loaded_its_names_are_missing(machine, name):
    assert as_native(machine, f"open {SECOND} handle {name}") == [""]
    script = f"open {SECOND} default {name} next {name} its-default {name} its-next {name}"
    for preload in [], [LIBRARY]:
        # The text begins with the file that asked, and to pass over its own export the library must.
        answers = [(file, e.partition(": ")[2]) for file, e in look_up(machine, script, preload)]
        assert answers == [("", f"undefined symbol: {name}")] * 4


@pytest.mark.parametrize("way", ["handle", "default", "next"])
def test_once_the_driver_is_loaded_its_names_give_wrappers(machine, way):
    lookups = " ".join(f"{way} {name}" for name in DRIVER_NAMES)
    script = f"default cuLaunchKernel global {DRIVER} {lookups}"
    assert look_up(machine, script, [LIBRARY])[1:] == [[DRIVER, ""], [OURS, ""], [OURS, ""]]


def test_the_drivers_names_are_not_found_in_other_libraries(machine):
    script = " ".join(f"handle {name}" for name in DRIVER_NAMES)
    assert as_native(machine, f"global {DRIVER} open {SECOND} {script}") == [""] * 3
