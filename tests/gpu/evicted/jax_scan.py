"""Runs a compiled JAX loop, in a pool that grows on demand."""

import os

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import jax.numpy as jnp
import numpy as np
import rounds


@jax.jit
def advance(state):
    def step(words, _):
        return words * np.uint32(rounds.FACTOR) + np.uint32(rounds.INCREMENT), None

    state, _ = jax.lax.scan(step, state, length=3)
    # Small integers, so that the product is exact whichever kernel the tuner picks.
    corner = (state[: 128 * 128] >> 29).astype(jnp.float32).reshape(128, 128)
    return state, state.reshape(rounds.PAGES, -1).sum(axis=1, dtype=jnp.uint32), corner @ corner


assert jax.default_backend() == "gpu"
state = jnp.arange(rounds.WORDS, dtype=jnp.uint32)
for _ in rounds.until_input_ends():
    state, *results = advance(state)
    for result in results:
        rounds.record(np.asarray(result))
