"""Counter-based random bits. On a CPU, `jax.random` is slow both to compile and to run."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

_GOLDEN_RATIO_BITS = np.uint32(0x9E3779B9)


def hash_counter(seed: jax.Array, counter: jax.Array | int) -> jax.Array:
    """Return 32 random bits for each `counter`, under a uint32 `seed`.

    The hash is MurmurHash3's finaliser: each input bit flips about half of the output's.
    """
    bits = jnp.asarray(counter, jnp.uint32) * _GOLDEN_RATIO_BITS + seed
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return jnp.bitwise_xor(bits, bits >> 16)


class Dropout:
    """Dropout with a new mask for each call. Without a `seed` it is the identity."""

    def __init__(self, seed: jax.Array | None) -> None:
        self._seed = seed

    @classmethod
    def from_key(cls, key: jax.Array | None) -> Self:
        return cls(None if key is None else jax.random.bits(key, dtype=jnp.uint32))

    def __call__(self, values: jax.Array, rate: float) -> jax.Array:
        """Zero a share `rate` of `values`, and rescale the rest."""
        if self._seed is None or rate == 0:
            return values
        self._seed = hash_counter(self._seed, 1)
        counter = jax.lax.iota(jnp.uint32, values.size).reshape(values.shape)
        is_kept = hash_counter(self._seed, counter) >= np.uint32(rate * 2**32)
        return jnp.where(is_kept, values * (1 / (1 - rate)), 0)
