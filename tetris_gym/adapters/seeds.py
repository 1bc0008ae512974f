"""Turns Gymnasium's seeds and generators into the engine's seeds."""

from collections.abc import Sequence

import numpy as np

from tetris_gym.rules import whole_number


def engine_seed(seed: object) -> int:
    """Check a user's seed, and fold one of more than 64 bits into that many."""
    if type(seed) is int and 0 <= seed < 1 << 64:
        return seed
    if isinstance(seed, int) and seed >= 1 << 64:
        return int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])
    return whole_number("seed", seed, 0, (1 << 64) - 1)


def seed_from(generator: np.random.Generator) -> int:
    """The seed for a generator that a user sets. One that is fresh from seed s stands for s, as in `reset(seed=s)`."""
    state = generator.bit_generator.state
    made_from = getattr(generator.bit_generator.seed_seq, "entropy", None)
    drawn = int(generator.integers(1 << 63))  # in either case, so that two environments can share one generator
    if isinstance(made_from, int) and state == np.random.PCG64(made_from).state:
        return made_from
    return drawn


def engine_seeds(seeds: Sequence[int | None]) -> list[int | None]:
    return [None if seed is None else engine_seed(seed) for seed in seeds]
