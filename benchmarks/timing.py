"""Rates, each measured turn about with its yardstick so that both meet the same machine."""

import os
import shlex
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import NamedTuple

import gymnasium as gym

Rate = Callable[[], float]


class Row(NamedTuple):
    group: str
    what: str
    value: float
    unit: str
    ratio: float | None = None  # how many times as fast as the yardstick
    yardstick: str = ""


class Yardstick(NamedTuple):
    name: str
    rate: Rate


def rate_of(job: Callable[[], object], units: int = 1, seconds: float = 0.03) -> Rate:
    """The units a second of a job that does so many at each call."""

    def rate() -> float:
        calls, batch, start = 0, 1, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds or not calls:
            for _ in range(batch):
                job()
            calls, batch = calls + batch, batch + batch // 2 + 1
        return units * calls / elapsed

    return rate


def build_scalar_baseline(folder: Path) -> Path:
    """Compile the yardstick for play, for this processor."""
    program, source = folder / "scalar_baseline", Path(__file__).with_name("scalar_baseline.c")
    compiler = shlex.split(os.environ.get("CC", "cc"))
    subprocess.run([*compiler, "-O2", "-march=native", source, "-o", program], check=True)
    return program


@dataclass
class Bench:
    turns: int
    baseline: Path
    tiny: bool = False  # only to check that everything runs: the figures then mean nothing

    def size(self, full: int, tiny: int) -> int:
        return tiny if self.tiny else full

    def row(self, group: str, what: str, rate: Rate, unit: str, yardstick: Yardstick | None = None) -> Row:
        """The median rate and the median ratio. With the unit "s" the value is the time of one job."""
        turns = [(rate(), yardstick.rate() if yardstick else 1.0) for _ in range(self.turns)]
        value = median(own for own, _ in turns)
        value = 1 / value if unit == "s" else value
        if yardstick is None:
            return Row(group, what, value, unit)
        return Row(group, what, value, unit, median(own / theirs for own, theirs in turns), yardstick.name)

    def scalar(self, height: int = 10, pieces: int = 1) -> Yardstick:
        """The scalar player's rate of games of so many pieces."""

        def rate() -> float:
            printed = subprocess.check_output([self.baseline, str(height), str(self.size(100_000, 1000))])
            return float(printed.split()[-1]) / pieces

        name = "scalar baseline" + (f", {pieces:,} pieces" if pieces > 1 else "")
        return Yardstick(name, rate)

    @cached_property
    def cartpole(self) -> Yardstick:
        env = gym.make("CartPole-v1")

        def episodes() -> None:
            for step in range(1000):
                _, _, terminated, truncated, _ = env.step(step & 1)
                if terminated or truncated:
                    env.reset()

        env.reset(seed=0)
        return Yardstick("CartPole", rate_of(episodes, 1000))
