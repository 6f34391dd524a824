"""What the framework programs share: pauses for the test, and a checksum of their results."""

import hashlib
import sys

SHARE_OF_CARD = 0.6
CHUNK_BYTES = 512 << 20
PAGE_BYTES = 2 << 20
PHASES = 2

_digest = hashlib.sha256()


def pause(name):
    """Says where the program is, and waits for a line. With no input it runs straight through."""
    print(name, flush=True)
    sys.stdin.readline()


def chunk_count(card_bytes):
    return round(SHARE_OF_CARD * card_bytes / CHUNK_BYTES)


def record(array):
    """Adds a NumPy array to the checksum."""
    _digest.update(array.tobytes())


def finish():
    pause(f"checksum {_digest.hexdigest()}")
