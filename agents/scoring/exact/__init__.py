"""Exact mean scores on small boards, by value iteration: of the best possible play, or of a given policy."""

import dataclasses
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agents.policies.base import Policy
from agents.policies.function import PolicyFunction, as_policy
from agents.scoring.exact.boards import Batch, reachable
from agents.scoring.exact.moves import CODE_BITS, back_up, mirrored
from regression.errors import Refusal
from regression.progress import Advance, optional_progress
from tetris_gym import Rules, Simulator
from tetris_gym.features import Features
from tetris_gym.players import refuse_memory

TOLERANCE = 1e-8  # of one sweep's greatest change. The error is that, times at most about the lines of a game
_SWEEPS_BETWEEN_LEAPS = 6


@dataclass(frozen=True, eq=False)
class Solution:
    """What `solve` found.

    Attributes:
        rules: Those that were solved.
        optimal: Whether it is of the best possible play, and not of a given policy.
        boards: How many the play can reach.
        sweeps: The passes of value iteration over those boards.
        seconds: The time that it took.
        values: The mean lines still to come from each board, before its piece is known. A board's index has a bit for
            each cell, in reading order from the top left.
    """

    rules: Rules
    optimal: bool
    boards: int
    sweeps: int
    seconds: float
    values: NDArray[np.float64]

    @property
    def mean_lines(self) -> float:
        """The exact mean lines of a game from the empty board."""
        return float(self.values[0])

    def summary(self) -> dict[str, Any]:
        """Sum up the solution.

        Returns:
            The figures and the rules by name, as `stew-tetris solve --json` prints them.
        """
        names = ("mean_lines", "boards", "optimal", "seconds")
        return {**{name: getattr(self, name) for name in names}, "rules": dataclasses.asdict(self.rules)}

    def __str__(self) -> str:
        who = "The best possible play" if self.optimal else "The policy"
        return f"{who} clears a mean of {self.mean_lines:.4f} lines, over {self.boards:,} boards ({self.rules})"


def check_solvable(rules: Rules) -> None:
    if rules.width * rules.height > CODE_BITS:
        raise Refusal(
            f"exact values need a board of at most {CODE_BITS} cells, such as --width 5 --height 5,"
            f" not {rules.width}x{rules.height}: use `estimate` there"
        )
    if others := rules.changes().keys() - {"width", "height", "overflow"}:
        raise Refusal(f"exact values need uniform pieces and the plain game, so {min(others)} must have its default")


def solve(
    policy: Policy | PolicyFunction | None = None,
    *,
    rules: Rules | None = None,
    progress: bool = False,
    features: Features = "bcts",
    observation: str = "features",
) -> Solution:
    """Work out the exact mean score on a board of at most 25 cells, with uniform pieces.

    Args:
        policy: Anything that `evaluate` takes, if its choice depends on the position alone. None is the best play.
        rules: By default the policy's own.
        progress: Show progress on standard error.
        features: For a function, the features in its observations.
        observation: For a function, which of the environment's observations it gets.

    Returns:
        The mean score, and the value of every board.

    Examples:
        >>> from agents import solve
        >>> from tetris_gym import Rules
        >>> round(solve(rules=Rules(width=4, height=4)).mean_lines, 3)
        7.067
    """
    player = None if policy is None else as_policy(policy, rules, features, observation)
    if player is not None:
        refuse_memory(player, "solve")
    rules = rules or (Rules() if player is None else player.rules)
    check_solvable(rules)
    began, simulator = time.perf_counter(), Simulator(rules, ["holes"])
    with optional_progress(bool(progress), "Sweeps", None) as advance:
        batches = reachable(simulator, player)
        codes = np.concatenate([batch.codes for batch in batches])
        values = np.zeros(1 << rules.width * rules.height)
        sweeps = _iterate(values, codes, batches, advance)
    del batches
    boards = len(codes)
    if player is None:
        images = mirrored(simulator.engine, codes)
        values[images] = values[codes]
        boards += int(np.count_nonzero(images != codes))
    return Solution(rules, player is None, boards, sweeps, time.perf_counter() - began, values)


def _iterate(
    values: NDArray[np.float64], codes: NDArray[np.uint32], batches: list[Batch], advance: Advance | None
) -> int:
    """Sweep until the values stand still, and give the number of sweeps.

    A sweep goes from the fullest boards to the emptiest, so it looks one cleared line further than the last. Soon each
    sweep's change is the last one's times a constant r, and the sum of those to come is r / (1 - r) times it.
    """
    sweeps, before, last_size = 0, values[codes], np.inf
    while True:
        for batch in batches:
            back_up(values, *batch)
        sweeps += 1
        after = values[codes]
        change = after - before
        if abs(change).max() < TOLERANCE:
            return sweeps
        size = abs(change).sum()
        ratio = size / last_size
        if sweeps % _SWEEPS_BETWEEN_LEAPS == 0 and ratio < 0.99:
            after += change * ratio / (1 - ratio)
            values[codes] = after
        before, last_size = after, size
        if advance:
            advance(1, f"{values[0]:.4f} lines")
