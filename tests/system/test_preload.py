"""The library under a bare LD_PRELOAD, and as a guest in programs that use no GPU."""

import os
import shutil
from pathlib import Path

import pytest
from harness import LIBRARY, MIB, OUT_OF_MEMORY


def preloaded(machine, library=LIBRARY, **env):
    return machine.workload(cotenant=False, env={"LD_PRELOAD": library, **env})


def test_it_starts_a_daemon_and_shares(machine):
    assert machine.daemon_pid() is None
    tenants = [preloaded(machine, COTENANT_NAME="first"), preloaded(machine)]
    assert machine.status()["daemon_pid"] == machine.daemon_pid()
    assert machine.tenant(tenants[0].pid)["job"] == "first"
    for tenant in tenants:
        tenant.hold(300 * MIB)
    for tenant in tenants:
        tenant.ask("verify")
        tenant.child.finish()


@pytest.fixture(params=["no program", "no folder"])
def no_daemon(request, machine):
    """What to give `preloaded` so that it can neither reach nor start a daemon."""
    if request.param == "no folder":
        return {"COTENANT_RUNTIME_DIR": "/dev/null/cotenant"}
    (machine.folder / "lib").mkdir()
    return {"library": shutil.copy(LIBRARY, machine.folder / "lib"), "PATH": machine.folder}


@pytest.mark.parametrize(("level", "warnings"), [(None, 1), ("error", 0)])
def test_without_a_daemon_it_runs_unshared(machine, no_daemon, level, warnings):
    program = preloaded(machine, COTENANT_LOG=level, **no_daemon)
    program.hold(300 * MIB)
    program.ask("alloc", 300 * MIB, status=OUT_OF_MEMORY)
    program.ask("verify")
    lines = program.child.finish().stderr.splitlines()
    assert len(lines) == warnings
    assert all(line.startswith("cotenant") for line in lines)
    assert machine.daemon_pid() is None


@pytest.mark.parametrize("driver", ["present", "absent"])
def test_a_shell_does_not_notice_it(machine, driver):
    env = {"LD_PRELOAD": LIBRARY, "COTENANT_LOG": "debug"}
    if driver == "absent":
        env["LD_LIBRARY_PATH"] = None
    shell = machine.spawn("sh", "-c", "ls / >/dev/null && echo ready; read line; exit 0", env=env)
    assert shell.read_line() == "ready"

    process = Path(f"/proc/{shell.pid}")
    maps = (process / "maps").read_text()
    assert "libcotenant" in maps
    assert "libcuda" not in maps
    assert len(list((process / "task").iterdir())) == 1
    assert not any(os.readlink(fd).startswith("socket:") for fd in (process / "fd").iterdir())
    shell.finish()
    assert (shell.stdout, shell.stderr) == ("ready\n", "")
    assert machine.daemon_pid() is None


@pytest.mark.parametrize(("level", "speaks"), [(None, False), ("error", False), ("debug", True)])
def test_the_log_level_decides_what_is_said(machine, level, speaks):
    tenant = machine.workload(env={"COTENANT_LOG": level})
    tenant.hold(10 * MIB)
    machine.evict(tenant.pid)
    tenant.ask("verify")
    child = tenant.child.finish()
    assert bool(child.stderr) == speaks
    assert all(line.startswith("cotenant") for line in child.stderr.splitlines())
    assert all(line.startswith('{"command"') for line in child.stdout.splitlines())
