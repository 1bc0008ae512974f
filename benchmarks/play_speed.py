"""Greedy play and the generative model."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from agents import evaluate
from agents.policies.linear import published
from benchmarks.timing import Bench, Rate, Row, Yardstick, rate_of
from tetris_gym import KERNEL, AfterstateBatch, Rules, Simulator
from tetris_gym.engine.instruction_sets import KERNELS

COMMAND = Path(sys.executable).with_name("stew-tetris")
BCTS = published("bcts")


def rows(bench: Bench) -> Iterator[Row]:
    yield from _command(bench)
    yield from _few_games(bench)
    yield from _variants(bench)
    yield from _look_ahead(bench)
    yield from _own_features(bench)
    yield from _simulator(bench)


def _evaluate(policy: str, *options: object, kernel: str = KERNEL, jobs: int = 1) -> Rate:
    def rate() -> float:
        tokens = map(str, (COMMAND, "evaluate", policy, "--json", "--jobs", jobs, *options))
        result = json.loads(subprocess.check_output(list(tokens), env=os.environ | {"STEW_KERNEL": kernel}))
        return result["pieces"] / result["seconds"]

    return rate


def _command(bench: Bench) -> Iterator[Row]:
    row = partial(bench.row, "stew-tetris evaluate", unit="pieces/s")
    for kernel in reversed(KERNELS):
        whole, capped = ("--games", bench.size(300, 1)), ("--games", 30, "--max-pieces", bench.size(100_000, 10))
        for height, options in ((10, whole), (20, capped)):
            rate = _evaluate("bcts", "--height", height, *options, kernel=kernel)
            yield row(f"bcts, 10x{height}, {kernel} kernel", rate, yardstick=bench.scalar(height))
    one, two = (_evaluate("bcts", "--games", bench.size(1000, 2), jobs=jobs) for jobs in (1, 2))
    yield row("bcts, two cores", two, yardstick=Yardstick("one core", one))
    for network in ("value", "value-v1", "value-10x20"):
        rate = _evaluate(network, "--games", 20, "--max-pieces", bench.size(10_000, 10))
        yield row(network, rate, yardstick=bench.scalar())


def _few_games(bench: Bench) -> Iterator[Row]:
    simulator = Simulator(Rules(height=20), jobs=1)
    for count in (1, 4, 16, 64):
        job = partial(simulator.play, simulator.new_games(count, seed=0), BCTS.weights, bench.size(5_000, 10))
        rate = rate_of(job, int(job()[1].sum()))
        yield bench.row("Simulator", f"play, bcts, 10x20, {count} games", rate, "pieces/s", bench.scalar(20))


def _placement_rows(rules: Rules, features: str) -> Rate:
    """Placements times occupied rows, a second, under a fair policy on these features."""
    simulator = Simulator(rules, features, jobs=1)
    named = {name: published(name).weights for name in ("bcts", "dt10", "dellacherie")}
    surface = np.repeat([-0.5, -1, 0, -6], [rules.width, rules.width - 1, 1, 1])
    weights = named.get(features.replace("dt", "dt10"), surface)
    placements = np.array([len(rules.placements(piece)) for piece in range(7)])

    # Count the work once, piece by piece, and then time the same games played in one call.
    count = 40
    while simulator.play(games := simulator.new_games(count, seed=0), weights, 300)[1].sum() < 10_000:
        count *= 2
    work, states = 0, games
    for _ in range(300):
        states = states[~states["lost"]]
        after, _ = simulator.play(states, weights, 1)
        occupied = np.count_nonzero(after["rows"], axis=1) + after["lines"] - states["lines"]
        work += int(placements[states["piece"]] @ occupied)
        states = after
    return rate_of(partial(simulator.play, games, weights, 300), work)


def _variants(bench: Bench) -> Iterator[Row]:
    default = Yardstick("the default", _placement_rows(Rules(), "bcts"))
    sizes = (
        (4, 4),
        (4, 10),
        (4, 50),
        (5, 10),
        (6, 12),
        (8, 8),
        (10, 4),
        (10, 20),
        (10, 50),
        (14, 40),
        (16, 4),
        (16, 16),
    )
    cases = {f"{width}x{height}": (Rules(width, height), "bcts") for width, height in sizes}
    cases |= {name: (Rules(), name) for name in ("dt", "dellacherie", "bertsekas")}
    cases |= {"bag": (Rules(randomizer="bag"), "bcts"), "after_clear": (Rules(overflow="after_clear"), "bcts")}
    for what, case in cases.items():
        yield bench.row("Greedy play", what, _placement_rows(*case), "placement rows/s", default)


def _look_ahead(bench: Bench) -> Iterator[Row]:
    row = partial(bench.row, "stew-tetris evaluate", unit="pieces/s", yardstick=bench.scalar(7))
    options = ("--height", 7, "--preview", 1, "--games", 30, "--max-pieces", bench.size(5_000, 10))
    for kernel in reversed(KERNELS):
        yield row(f"bcts, 10x7, preview 1, {kernel} kernel", _evaluate("bcts", *options, kernel=kernel))
    yield row("bcts, 10x7, preview 1 and hold", _evaluate("bcts", *options, "--hold"))


def _bumps(after: AfterstateBatch) -> np.ndarray:
    return np.abs(np.diff(after.heights, axis=1)).sum(1)


def _own_features(bench: Bench) -> Iterator[Row]:
    simulator, weights = Simulator(features=["bcts", _bumps], jobs=1), [*BCTS.weights, -1]
    for count in (10, 30, 100, 300):
        games = simulator.new_games(bench.size(count, 2), seed=0)
        job = partial(simulator.play, games, weights, bench.size(100_000, 10))
        what = f"bcts and bumpiness as a function, {count} whole games"
        yield bench.row("Simulator", what, rate_of(job, int(job()[1].sum())), "pieces/s", bench.scalar())


def _simulator(bench: Bench) -> Iterator[Row]:
    simulator, weights = Simulator(jobs=1), BCTS.weights
    for count in (1, 256, bench.size(16_384, 300)):
        states, _ = simulator.play(simulator.new_games(count, seed=0), weights, 30)
        rollouts = partial(simulator.rollouts, states[:1024], weights, 10, 7, seed=np.random.default_rng(0))
        jobs: dict[str, tuple[Callable[[], object], int]] = {
            "afterstates": (partial(simulator.afterstates, states, boards=False), count),
            "step": (partial(simulator.step, states, BCTS.actions(simulator, states).clip(0)), count),
            "rollouts": (rollouts, int(rollouts().pieces.sum())),
        }
        for name, (job, pieces) in jobs.items():
            what = f"{name}, {min(count, 1024) if name == 'rollouts' else count:,} states"
            yield bench.row("Simulator", what, rate_of(job, pieces), "pieces/s", bench.scalar())
    for games in (2_000, bench.size(200_000, 10)):
        job = partial(evaluate, BCTS, games, rules=Rules(6, 6), jobs=1)
        yield bench.row("evaluate()", f"{games:,} short games, 6x6", rate_of(job, job().pieces), "pieces/s")
    seen = simulator.observe(simulator.play(simulator.new_games(256, seed=0), weights, 30)[0])
    row = partial(bench.row, "evaluate()", unit="pieces/s", yardstick=bench.scalar())
    for name, function in {"a NumPy function": lambda *seen: BCTS(*seen), "a matrix product": _by_product}.items():
        job = partial(evaluate, function, 256, max_pieces=50, jobs=1)
        yield row(f"{name}, 256 games", rate_of(job, job().pieces))
        yield row("that function alone", rate_of(partial(function, *seen), 256))


def _by_product(features: np.ndarray, masks: np.ndarray) -> np.ndarray:
    return np.where(masks, features @ BCTS.weights, -np.inf).argmax(1)
