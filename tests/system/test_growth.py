"""`cotenant run` makes TensorFlow and JAX grow on demand, unless the user has chosen."""

import pytest
from harness import COTENANT

GROW, RESERVE = "TF_FORCE_GPU_ALLOW_GROWTH", "TF_DEVICE_MIN_SYS_MEMORY_IN_MB"
PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"
TENSORFLOW, JAX = {GROW: "true", RESERVE: "500"}, {PREALLOCATE: "false"}


def is_a_frameworks(name):
    return name.startswith(("TF_", "XLA_"))


@pytest.fixture
def seen(machine):
    """The frameworks' variables, as a command sees them behind `launcher`."""

    def run(*launcher, **env):
        env = {**dict.fromkeys(filter(is_a_frameworks, machine.env)), **env}
        listing = machine.run(*launcher, "env", "-0", cotenant=True, env=env).stdout
        return dict(entry.split("=", 1) for entry in listing.split("\0") if is_a_frameworks(entry))

    return run


def test_growth_is_on_unless_turned_off(seen):
    assert seen() == seen(COTENANT_GROWTH="on") == seen(**{GROW: ""}) == TENSORFLOW | JAX
    assert seen(COTENANT_GROWTH="off") == {}


def test_a_framework_that_the_user_has_set_up_is_left_alone(seen):
    for name, value, others in [
        (GROW, "false", JAX),
        (RESERVE, "2048", JAX),
        ("TF_GPU_ALLOCATOR", "cuda_malloc_async", JAX),
        ("TF_CUDA_MALLOC_ASYNC_SUPPORTED_PREALLOC", "-1", JAX),
        ("TF_FORCE_UNIFIED_MEMORY", "1", {}),
        (PREALLOCATE, "true", TENSORFLOW),
        ("XLA_PYTHON_CLIENT_ALLOCATOR", "platform", TENSORFLOW),
        ("XLA_PYTHON_CLIENT_MEM_FRACTION", ".5", TENSORFLOW),
        ("XLA_CLIENT_MEM_FRACTION", ".5", TENSORFLOW),
    ]:
        assert seen(**{name: value}) == {name: value, **others}


def test_a_user_who_chose_growth_gets_the_reserve_too(seen):
    assert seen(**{GROW: "true"}) == TENSORFLOW | JAX


def test_a_small_limit_keeps_tensorflows_smaller_reserve(seen):
    assert seen(COTENANT_MEMORY="2G") == {GROW: "true", **JAX}
    assert seen(COTENANT_MEMORY="8G") == TENSORFLOW | JAX


def test_a_run_inside_a_job_decides_afresh(seen):
    inner = COTENANT, "run", "--"
    assert seen(*inner) == TENSORFLOW | JAX
    assert seen("env", "COTENANT_GROWTH=off", *inner) == {}
    assert seen("env", "COTENANT_GROWTH=off", *inner, **JAX) == JAX
    assert seen("env", f"{GROW}=false", *inner) == {GROW: "false", **JAX}
