"""What these programs share: they work in rounds, and print a running checksum after each.

Each also keeps STATE_BYTES on the GPU, from the allocator under test, and rewrites all of it in
every round. So the test knows how much an eviction must move.
"""

import faulthandler
import hashlib
import itertools
import select
import signal
import sys
import time

STATE_BYTES = 256 << 20
PAGE_BYTES = 2 << 20
WORDS = STATE_BYTES // 4
PAGES = STATE_BYTES // PAGE_BYTES
# Each word takes a step of a linear congruential generator, so a wrong word stays wrong.
FACTOR, INCREMENT = 1664525, 1013904223
# The first rounds load, compile and capture.
WARM_UP = 3
FEWEST = 10

_digest = hashlib.sha256()


def until_input_ends():
    """Yields the number of each round."""
    faulthandler.register(signal.SIGTERM, chain=True)  # ended for hanging, it says where
    for number in itertools.count():
        yield number
        print("round", number, _digest.hexdigest()[:32], flush=True)
        if number + 1 >= FEWEST and select.select([sys.stdin], [], [], 0)[0]:
            return
        time.sleep(0.002)  # many programs share the cores


def record(array):
    """Adds a NumPy array to the checksum."""
    _digest.update(array.tobytes())
