"""The game by key presses, under random keys, and the bridge."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from agents.policies.linear import published
from benchmarks.timing import Bench, Rate, Row, rate_of
from tetris_gym.keys import Bridge, Key

ID = "StewTetrisKeys-v0"
_KEYS_IN_A_ROUND = 1 << 18  # too many for the processor to learn their branches


def rows(bench: Bench) -> Iterator[Row]:
    for observation in "flat", "board", "image":
        steps = _steps(bench, observation=observation)
        yield bench.row("Keys, gym.make", f"step, {observation} observation", steps, "steps/s", bench.cartpole)
    row = partial(bench.row, "Keys, gym.make_vec", unit="steps/s", yardstick=bench.scalar())
    most = bench.size(16_384, 2048)
    for count in 16, 256, 1024, 4096, most:
        yield row(f"{count:,} games", _vector_steps(bench, count))
    yield row(f"{most:,} games, two cores", _vector_steps(bench, most, jobs=2))
    yield row("1,024 games, same-step reset", _vector_steps(bench, 1024, autoreset_mode="SameStep"))
    for observation in "board", "image":
        yield row(f"1,024 games, {observation} observation", _vector_steps(bench, 1024, observation=observation))
    yield row("256 games, BCTS through the bridge", _bridge_steps(256))


def _steps(bench: Bench, **options: Any) -> Rate:
    env = gym.make(ID, **options)
    env.reset(seed=0)
    keys = np.random.default_rng(0).integers(len(Key), size=bench.size(50_000, 100)).tolist()

    def press() -> None:
        for key in keys:
            _, _, terminated, truncated, _ = env.step(key)
            if terminated or truncated:
                env.reset()

    return rate_of(press, len(keys))


def _vector_steps(bench: Bench, count: int, jobs: int = 1, **options: Any) -> Rate:
    """The keys are drawn beforehand. Timing begins once the games are at all stages."""
    envs = gym.make_vec(ID, count, jobs=jobs, **options)
    envs.reset(seed=0)
    rng = np.random.default_rng(0)
    for _ in range(bench.size(300, 1)):
        envs.step(rng.integers(len(Key), size=count))
    batches = list(rng.integers(len(Key), size=(bench.size(max(_KEYS_IN_A_ROUND // count, 64), 2), count)))

    def press() -> None:
        for keys in batches:
            _transition = envs.step(keys)  # held through the next step, as a learner holds it

    return rate_of(press, count * len(batches))


def _bridge_steps(count: int) -> Rate:
    envs, bridge = gym.make_vec(ID, count, jobs=1), Bridge(published("bcts"))
    observations, _ = envs.reset(seed=0)

    def press() -> None:
        nonlocal observations
        observations = envs.step(bridge(observations))[0]

    return rate_of(press, count)
