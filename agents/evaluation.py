"""Scores a policy on whole games."""

import dataclasses
import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from agents.policies.base import FunctionPolicy, Policy
from regression import terminal
from regression.errors import Refusal
from regression.replications import run_replications
from regression.seeding import seed_sequence
from tetris_gym import Rules, Simulator
from tetris_gym.features import feature_names
from tetris_gym.rules import whole_number
from tetris_gym.states import MAX_GAMES, States, as_bytes

_AT_ONCE = 2048  # games in play
_ROUND_SECONDS = 0.25
_CLUSTER_TASKS = 128


def standard_error(values: Sequence[float] | NDArray[Any]) -> float:
    """Of the mean of independent values. It is NaN for a single one."""
    return float(np.std(values, ddof=1) / math.sqrt(np.size(values))) if np.size(values) > 1 else math.nan


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The games that a policy played, in the order of their seeds."""

    rules: Rules
    lines: NDArray[np.int64]
    capped: NDArray[np.bool_]  # stopped by `max_pieces`, so that the mean is too low
    pieces: int
    seconds: float  # of play alone

    @property
    def games(self) -> int:
        return len(self.lines)

    @property
    def mean_lines(self) -> float:
        return float(self.lines.mean())

    @property
    def std_error(self) -> float:
        return standard_error(self.lines)

    @property
    def capped_games(self) -> int:
        return int(self.capped.sum())

    @property
    def lines_per_lost_game(self) -> float:
        """Since scores are close to geometric, this estimates the mean even when games were capped."""
        lost = self.games - self.capped_games
        return int(self.lines.sum()) / lost if lost else math.nan

    def summary(self) -> dict[str, Any]:
        names = ("mean_lines", "std_error", "games", "capped_games", "lines_per_lost_game", "pieces", "seconds")
        return {**{name: getattr(self, name) for name in names}, "rules": dataclasses.asdict(self.rules)}

    def __str__(self) -> str:
        count = f"{self.games:,} game{'s' * (self.games > 1)}"
        text = f"{format_score(self.mean_lines, self.std_error)} lines over {count} ({self.rules})"
        if self.capped_games == self.games:
            return f"{text}\nEvery game was capped, so this is only a lower bound"
        if self.capped_games:
            ratio = f"{self.lines_per_lost_game:,.0f} lines for each game lost"
            return f"{text}\n{self.capped_games:,} were capped, so the mean is too low; there were {ratio}"
        return text


def format_score(mean: float, error: float) -> str:
    digits = 1 if abs(mean) < 100 and not error >= 10 else 0
    return f"{mean:,.{digits}f}" if math.isnan(error) else f"{mean:,.{digits}f} ± {error:,.{digits}f}"


def without_nan(summary: dict[str, Any]) -> dict[str, Any]:
    """JSON has no NaN, so a figure that is not defined becomes null."""
    return {name: None if value != value else value for name, value in summary.items()}


def scoring_games(simulator: Simulator, games: int, seed: int, replication: int = 0) -> States:
    return simulator.new_games(whole_number("games", games, 1, MAX_GAMES), seed_sequence(seed, "score", replication))


def evaluate(
    policy: Policy | Callable[[Any, NDArray[np.bool_]], ArrayLike],
    games: int = 1000,
    seed: int = 0,
    *,
    rules: Rules | None = None,
    max_pieces: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
    replication: int = 0,
    features: str | Sequence[str] = "bcts",
    observation: str = "features",
) -> Evaluation:
    """Play `games` games, each to its end, so that long ones count as much as short ones.

    Game i depends on `seed`, `replication` and i alone: every policy meets the same pieces, which no learner sees.

    Args:
        policy: A `Policy`, or a function from a batch of observations and their (N, A) masks to N actions.
        rules: By default the policy's own.
        max_pieces: Stop each game after this many pieces. The result says how many were stopped.
        jobs: Threads; None means all cores. The result does not depend on it.
        scheduler: The address of a Dask scheduler to play on.
        progress: Show progress on standard error.
        replication: Picks another set of games for the same seed.
        features: For a function, the features in its observations.
        observation: For a function, which of the environment's observations it gets.
    """
    if not isinstance(policy, Policy):
        if not callable(policy):
            raise Refusal(f"policy must come from load_policy, or be a function of observations and masks: {policy!r}")
        rules = Rules() if rules is None else rules
        policy = FunctionPolicy(policy, rules, feature_names(features, rules.width), observation)
    simulator = policy.simulator(policy.rules if rules is None else rules, jobs)
    cap = 1 << 62 if max_pieces is None else whole_number("max_pieces", max_pieces, 1, 1 << 62)
    states = scoring_games(simulator, games, seed, replication)

    start = time.perf_counter()
    if scheduler is None:
        with terminal.progress("Games", games) if progress else nullcontext() as advance:
            parts = [_play_out(policy, simulator, states, cap, advance)]
    else:
        tasks = min(games, _CLUSTER_TASKS)
        task = partial(_play_share, policy, simulator.rules, np.array_split(states, tasks), cap)
        parts = run_replications(task, tasks, folder=None, settings={}, scheduler=scheduler, description="Batches")
    lines, capped = (np.concatenate([part[name] for part in parts]) for name in ("lines", "capped"))
    return Evaluation(
        simulator.rules, lines, capped, sum(part["pieces"] for part in parts), time.perf_counter() - start
    )


def _play_share(policy: Policy, rules: Rules, shares: list[States], cap: int, index: int) -> dict[str, Any]:
    return _play_out(policy, policy.simulator(rules, 1), shares[index].copy(), cap, None)


def _play_out(
    policy: Policy, simulator: Simulator, states: States, cap: int, advance: terminal.Advance | None
) -> dict[str, Any]:
    """Play in short rounds, between which new games replace those that ended, and progress is shown."""
    placed = np.zeros(len(states), np.int64)
    live, begun, round_pieces, total = np.arange(0), 0, 16_384.0, 0
    while len(live) or begun < len(states):
        fresh = np.arange(begun, min(begun + _AT_ONCE - len(live), len(states)))
        live, begun = np.concatenate([live, fresh]), begun + len(fresh)
        pieces = int(min(round_pieces / len(live) + 1, cap - placed[live].max()))
        start = time.perf_counter()
        games, counts = policy.play(simulator, states.take(live), pieces)
        as_bytes(states)[live] = as_bytes(games)
        round_pieces = min(16 * round_pieces, pieces * len(live) * _ROUND_SECONDS / (time.perf_counter() - start))
        placed[live] += counts
        total += int(counts.sum())
        over = games["lost"] | (placed[live] == cap)
        live = live[~over]
        if advance:
            advance(int(over.sum()), f"{total:,} pieces")
    return {"lines": states["lines"].copy(), "capped": ~states["lost"], "pieces": total}
