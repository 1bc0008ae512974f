"""The shape that every learning algorithm has."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from agents.policies.base import Policy
from regression.seeding import seed_sequence
from tetris_gym import Rules, Simulator
from tetris_gym.rules import whole_number

Arrays = dict[str, NDArray[Any]]
MAX_ITERATIONS = 10_000_000


@dataclass
class Run:
    """One replication of a learner: what it is given, and what it may leave for `train` to store."""

    rules: Rules = field(default_factory=Rules)
    seed: int = 0
    replication: int = 0
    jobs: int = 1  # threads that it may use, without changing its results

    figures: dict[str, float] = field(default_factory=dict)  # further counts, reported as means over replications
    tables: dict[str, list[list[Any]]] = field(default_factory=dict)  # written as CSV; the first row is the header

    # A slow learner sets `snapshot` to a function that gives its whole state as of its last yield. After a kill it
    # is started again with that state in `resumed`, and goes on with the iteration that follows.
    snapshot: Callable[[], Arrays] | None = None
    resumed: Arrays | None = None

    def rng(self, purpose: str, *indices: int) -> np.random.Generator:
        """A random stream of this replication's own. None of them deals the scoring games."""
        return np.random.default_rng(seed_sequence(self.seed, f"train {purpose}", self.replication, *indices))

    def simulator(self, features: str | Sequence[str]) -> Simulator:
        return Simulator(self.rules, features, self.jobs)


@dataclass(frozen=True, kw_only=True)
class Learner(ABC):
    """A frozen dataclass of settings, whose docstring's `Attributes` are the command's help, and `learn`.

    Each of our own has a `revision`, which must rise whenever the same settings would give other results.
    """

    iterations: int

    name: ClassVar[str]  # on the command line
    scoring_games: ClassVar[int] = 100  # the default number of games that score each checkpoint
    long_game_pieces: ClassVar[int] = 500_000  # where BCTS mostly survives so many, its policies are scored by estimate

    def __post_init__(self) -> None:
        whole_number("iterations", self.iterations, 1, MAX_ITERATIONS)

    @abstractmethod
    def learn(self, run: Run) -> Iterator[tuple[Policy, int]]:
        """After each of the `iterations`, yield the policy and the calls to the generative model so far."""

    @property
    @abstractmethod
    def told(self) -> str:
        """What it knows in advance, in a few words: features, directions, start states."""

    def check(self, rules: Rules) -> None:  # noqa: B027
        """Raise ValueError or ImportError if it cannot learn under these rules, before anything is written."""

    def resolved(self) -> Self:
        """The same learner, with every setting that a preset supplies spelled out. A folder records these."""
        return self

    def checkpoints(self) -> list[int]:
        """The iterations after which the policy is scored. The last one always is."""
        return sorted({math.ceil(self.iterations * tenth / 10) for tenth in range(1, 11)})

    def nominal_calls(self, rules: Rules) -> int | None:
        """The budget of one iteration as the literature counts it, where that differs from the calls made."""
        return None
