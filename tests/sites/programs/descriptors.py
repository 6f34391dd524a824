"""Reuses one descriptor's number while another thread allocates, and then takes that of the library."""

import os
import sys
import threading
import time

import card


def churn():
    card.start()
    while not over:
        card.free(card.allocate(4096))


def afterwards():
    card.start()
    card.allocate(8 * card.MIB)


def memory_files():
    paths = (f"/proc/self/fd/{number}" for number in os.listdir("/proc/self/fd"))
    return [int(path.split("/")[-1]) for path in paths if os.path.realpath(path).endswith("/mem")]


card.start()
card.allocate(4096)
target = os.open(os.devnull, os.O_WRONLY)
slot, over = os.dup(target), False
thread = threading.Thread(target=churn, daemon=True)
thread.start()
for _ in range(500):
    os.close(slot)
    time.sleep(1e-5)
    os.dup2(target, slot)
    time.sleep(1e-4)
    os.write(slot, b"x")
over = True
thread.join()

if os.fork() == 0:
    os._exit(len(memory_files()))
if os.wait()[1]:
    sys.exit("the child can read its parent")

(ours,) = memory_files()
os.dup2(target, ours)
thread = threading.Thread(target=afterwards)
thread.start()
thread.join()
os.write(ours, b"x")
