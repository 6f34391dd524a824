"""Keeps rewriting 60% of the card, inside the pool that JAX preallocates."""

import functools
import os

import jax
import jax.numpy as jnp
import numpy as np
import steps

# Read when the first device is asked for.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "true"
os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = "0.75"
os.environ.pop("XLA_CLIENT_MEM_FRACTION", None)
WORDS = steps.CHUNK_BYTES // 4


@jax.jit
def make(number):
    return jnp.arange(WORDS, dtype=jnp.uint32) * np.uint32(2654435761) + number


@functools.partial(jax.jit, donate_argnums=0)
def advance(chunk):
    return (chunk ^ (chunk >> 15)) * np.uint32(1664525) + np.uint32(1013904223)


@jax.jit
def page_sums(chunk):
    return chunk.reshape(-1, steps.PAGE_BYTES // 4).sum(axis=1, dtype=jnp.uint32)


@jax.jit
def square(chunk):
    # Small integers, so that the product is exact whichever kernel the tuner picks.
    matrix = (chunk[: 256 * 256] >> 29).astype(jnp.float32).reshape(256, 256)
    return matrix @ matrix


steps.pause("loaded")
pool_bytes = jax.devices("gpu")[0].memory_stats()["bytes_limit"]
chunks = [make(np.uint32(number)) for number in range(steps.chunk_count(pool_bytes / 0.75))]
for phase in range(steps.PHASES):
    jax.block_until_ready(chunks)
    steps.pause(f"phase {phase}")
    for _ in range(4):
        chunks = [advance(chunk) for chunk in chunks]
    steps.record(np.asarray(square(chunks[0])))

for chunk in chunks:
    steps.record(np.asarray(page_sums(chunk)))
steps.finish()
