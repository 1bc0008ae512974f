"""Independent random streams from one seed."""

import hashlib
from numbers import Integral

import numpy as np

from regression.errors import Refusal


def seed_sequence(seed: int, purpose: str, *indices: int) -> np.random.SeedSequence:
    """Derive an independent random stream from a seed, the same on every machine.

    Args:
        seed: A whole number, 0 or more.
        purpose: A name for what the stream is used for.
        *indices: Further whole numbers, such as a replication and a game.

    Returns:
        A seed for `np.random.default_rng`.
    """
    for name, value in [("seed", seed), *(("index of a random stream", index) for index in indices)]:
        if isinstance(value, bool) or not isinstance(value, Integral) or value < 0:
            raise Refusal(f"the {name} must be a whole number, 0 or more, not {value!r}")
    # NumPy splits numbers into 32-bit words and joins them, so the keys (2**32,) and (0, 1) would collide.
    key = repr((int(seed), purpose, *map(int, indices)))
    return np.random.SeedSequence(int.from_bytes(hashlib.blake2b(key.encode(), digest_size=16).digest(), "little"))
