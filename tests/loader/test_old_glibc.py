"""The library loads in a container with glibc 2.17."""

import re
import subprocess
from pathlib import Path

import pytest
from harness import LIBRARY, ROOT
from loading import EMULATOR

SYSROOTS = sorted(ROOT.glob("build/glibc-2.17/*/sysroot"))


def elf(option):
    return subprocess.check_output(["readelf", "--wide", option, LIBRARY], text=True)


@pytest.fixture(autouse=True)
def plain_build():
    if re.search(r"\b__(a|t|ub)san_", elf("--dyn-syms")):
        pytest.skip("a sanitizer's runtime needs a newer glibc")


def test_it_needs_only_libraries_of_glibc():
    needed = set(re.findall(r"\(NEEDED\).*\[(.*)\]", elf("--dynamic")))
    # On aarch64 the stack protector's canary is the loader's.
    assert needed - {"ld-linux-aarch64.so.1"} == {"libc.so.6", "libdl.so.2", "libpthread.so.0"}


def test_it_needs_no_private_version_and_none_after_2_17():
    versions = set(re.findall(r"Name: (\S+)", elf("--version-info")))
    assert versions
    for version in versions:
        number = re.fullmatch(r"GLIBC_([\d.]+)", version)
        assert number and tuple(map(int, number[1].split("."))) <= (2, 17), version


def test_every_symbol_that_it_needs_has_a_version():
    """One without is taken from whichever library has it, and may be of any age."""
    assert re.findall(r"GLOBAL\s+DEFAULT\s+UND (\w+)$", elf("--dyn-syms"), re.MULTILINE) == []


def test_it_loads_and_looks_up_under_glibc_2_17(machine):
    if EMULATOR or not SYSROOTS:
        pytest.skip("needs this processor's glibc 2.17: run scripts/get-old-glibc.sh")
    root, program = SYSROOTS[0], machine.folder / "lookups"
    folders = [root / "lib64", root / "usr/lib64"]
    source = Path(__file__).with_name("lookups.c")
    flags = [f"--sysroot={root}", "-D_GNU_SOURCE", *(f"-B{folder}" for folder in folders)]
    machine.run("cc", *flags, source, "-ldl", "-o", program)

    script = "default cuInit open libm.so.6 handle cos next puts default dlsym"
    loader = [root / "lib64/ld-2.17.so", "--library-path", ":".join(map(str, folders))]
    child = machine.run(*loader, program, *script.split(), env={"LD_PRELOAD": LIBRARY})
    files = [line.split("\t")[0] for line in child.stdout.splitlines()]
    assert (files, child.stderr) == (["", "libm.so.6", "libc.so.6", LIBRARY.name], "")
