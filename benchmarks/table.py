"""Runs the benchmarks, and prints them as one Markdown table."""

import platform
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, get_args

from cyclopts import App
from threadpoolctl import threadpool_limits

from benchmarks import environment_speed, keys_speed, learner_speed, play_speed, regression_speed, scoring_speed
from benchmarks.timing import Bench, Row, build_scalar_baseline
from regression.terminal import run_command
from tetris_gym import KERNEL
from tetris_gym.rules import whole_number

Part = Literal["play", "scoring", "environments", "keys", "learners", "start-up", "regression"]
PARTS: dict[Part, Callable[[Bench], Iterable[Row]]] = {
    "play": play_speed.rows,
    "scoring": scoring_speed.rows,
    "environments": environment_speed.rows,
    "keys": keys_speed.rows,
    "learners": learner_speed.rows,
    "start-up": learner_speed.start_up_rows,
    "regression": lambda bench: map(Row._make, regression_speed.rows(bench.turns, bench.tiny)),
}


def benchmark(*parts: Part, turns: int = 5, tiny: bool = False) -> None:
    """Time stew-tetris, on one core unless a row says otherwise.

    Args:
        parts: What to time; by default everything.
        turns: Each figure is the median of this many.
        tiny: Only check that everything runs, at sizes too small for the figures to mean anything.
    """
    whole_number("turns", turns, 1, 1000)
    print(f"{platform.machine()}, {KERNEL} kernel, Python {platform.python_version()}, medians of {turns} turns\n")
    print("| Interface | What | Measured | Times as fast | As |\n|---|---|--:|--:|---|")
    with threadpool_limits(1), TemporaryDirectory() as folder:
        bench = Bench(turns, build_scalar_baseline(Path(folder)), tiny)
        for part in parts or get_args(Part):
            for row in PARTS[part](bench):
                ratio = "" if row.ratio is None else _short(row.ratio)
                print(
                    f"| {row.group} | {row.what} | {_short(row.value)} {row.unit} | {ratio} | {row.yardstick} |",
                    flush=True,
                )


def _short(value: float) -> str:
    """Three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded / 1e6:,g} M" if rounded >= 1e6 else f"{rounded:,g}"


if __name__ == "__main__":
    sys.exit(run_command(App(default_command=benchmark, version_flags=[])))
