"""Runs shapes.py under a seccomp filter. Usage: sandbox.py CALL ACTION"""

import ctypes
import errno
import platform
import runpy
import struct
import sys
from pathlib import Path

import card  # noqa: F401 (the loader may need the call)

CALLS = {"process_vm_readv": (310, 270), "pread64": (17, 67)}  # x86-64, aarch64
ACTIONS = {"kill": 0x80000000, "refuse": 0x50000 | errno.EPERM}
LOAD, JUMP_IF_EQUAL, RETURN, ALLOW = 0x20, 0x15, 0x06, 0x7FFF0000
NO_NEW_PRIVILEGES, SET_SECCOMP, FILTER = 38, 22, 2

number, action = CALLS[sys.argv[1]][platform.machine() == "aarch64"], ACTIONS[sys.argv[2]]
steps = (
    (LOAD, 0, 0, 0),
    (JUMP_IF_EQUAL, 0, 1, number),
    (RETURN, 0, 0, action),
    (RETURN, 0, 0, ALLOW),
)
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
program = struct.pack("HP", len(steps), ctypes.addressof(code))
prctl = ctypes.CDLL(None).prctl
if prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0) or prctl(SET_SECCOMP, FILTER, program, 0, 0):
    sys.exit("no filter can be set")
runpy.run_path(str(Path(__file__).with_name("shapes.py")), run_name="__main__")
