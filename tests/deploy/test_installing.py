"""The tarball, `make install` and a fresh clone."""

import os
import platform
import re
import subprocess
import tarfile
from pathlib import Path

import pytest
from harness import BUILD, PROGRAMS, ROOT
from packages import PRODUCT, assert_is_the_product, make, package, share

pytestmark = pytest.mark.deploy

TARBALL = "cotenant-*.tar.gz"


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def share_from(prefix, machine):
    launcher = [prefix / "bin/cotenant", "run", "--"]
    tenants = [machine.workload(cotenant=False, launcher=launcher) for _ in range(2)]
    share(*tenants)
    assert Path(f"/proc/{machine.daemon_pid()}/exe").resolve() == prefix / "bin/cotenantd"
    assert f"{prefix}/lib/libcotenant.so" in Path(f"/proc/{tenants[0].pid}/maps").read_text()
    return tenants


def test_the_tarball_holds_the_product_in_one_folder():
    with tarfile.open(package(TARBALL)) as tarball:
        members = [member.name.partition("/") for member in tarball if not member.isdir()]
    assert len({top for top, _, _ in members}) == 1
    assert_is_the_product({name for _, _, name in members})


def test_the_programs_need_no_glibc_after_that_of_rhel_9():
    if platform.libc_ver()[1] > "2.37":
        pytest.skip("later headers rename strtol and its kin to symbols of 2.38")
    programs = [BUILD / name for name in PRODUCT if name.startswith("bin/")]
    symbols = subprocess.check_output(["objdump", "--dynamic-syms", *programs], text=True)
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", symbols))) <= 34


def test_two_programs_share_a_gpu_from_the_tarball(machine):
    script = Path(__file__).with_name("tarball_on_gpu.sh")
    assert "OK: " in machine.run(script, package(TARBALL), PROGRAMS / "workload").stdout


def test_installing_again_leaves_the_running_library_alone(machine, tmp_path):
    make("install", f"PREFIX={tmp_path}")
    tenants = share_from(tmp_path, machine)
    library = tmp_path / "lib/libcotenant.so"
    before = library.stat().st_ino
    for path in library, tmp_path / "bin/cotenantd":
        os.utime(path, (0, 0))

    make("install", f"PREFIX={tmp_path}")
    assert library.stat().st_ino != before
    machine.end_daemon()
    for tenant in tenants:
        tenant.ask("verify")


def test_uninstalling_removes_all_of_ours_and_nothing_else(tmp_path):
    stage = tmp_path / "a stage"
    prefix = stage / "opt/my tools"
    (prefix / "share/man/man1").mkdir(parents=True)
    (prefix / "share/man/man1/other.1").touch()
    where = f"DESTDIR={stage}", "PREFIX=/opt/my tools"

    make("install", *where)
    simulator = {"bin/cotenant-sim", "bin/cotenant-demo", "lib/sim/libcuda.so.1"}
    assert PRODUCT | simulator <= files_under(prefix)
    assert len(files_under(stage)) == len(files_under(prefix))

    make("uninstall", *where)
    left = {str(path.relative_to(prefix)) for path in prefix.rglob("*")}
    assert left == {"bin", "lib", "share", "share/man", "share/man/man1", "share/man/man1/other.1"}


def test_two_programs_share_a_gpu_from_a_clone(machine, tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    clone, prefix = tmp_path / "clone", tmp_path / "prefix"
    subprocess.run(["git", "clone", "--quiet", "--depth=1", ROOT.as_uri(), clone], check=True)
    make("install", f"PREFIX={prefix}", source=clone)
    make("clean", source=clone)
    share_from(prefix, machine)
