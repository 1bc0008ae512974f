"""The shape that every learning algorithm has."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from agents.policies.base import Policy
from agents.policies.function import PolicyFunction
from regression.errors import Refusal
from regression.seeding import seed_sequence
from tetris_gym import Rules, Simulator
from tetris_gym.features import Features
from tetris_gym.keys.rules import KeyRules
from tetris_gym.rules import whole_number

Arrays = dict[str, NDArray[Any]]
MAX_ITERATIONS = 10_000_000
UNTIL_IT_STOPS: Any = None
SCALAR_KEYS = ("replication", "iteration", "calls", "seconds", "mean_lines")  # the columns that we fill in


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

    keys: KeyRules | None = None  # if its policies are scored by key presses

    _logged: dict[str, tuple[float, int]] = field(default_factory=dict, init=False, repr=False)  # sums and counts

    def log(self, /, **scalars: Any) -> None:
        """Record numbers such as losses, for scalars.csv and TensorBoard. Those of one iteration are averaged."""
        for name, value in scalars.items():
            if name in SCALAR_KEYS:
                raise Refusal(f"a scalar cannot be named {name}, which is recorded anyway")
            try:
                number = float(value.item() if hasattr(value, "item") else value)
            except (TypeError, ValueError, RuntimeError):
                raise Refusal(f"the scalar {name} must be one number, not {value!r:.60}") from None
            total, count = self._logged.get(name, (0.0, 0))
            self._logged[name] = total + number, count + 1

    def take_scalars(self) -> dict[str, float]:
        """The means of what was logged since this was last called."""
        logged, self._logged = self._logged, {}
        return {name: total / count for name, (total, count) in logged.items()}

    def rng(self, purpose: str, *indices: int) -> np.random.Generator:
        """A random stream of this replication's own. None of them deals the scoring games."""
        return np.random.default_rng(seed_sequence(self.seed, f"train {purpose}", self.replication, *indices))

    def simulator(self, features: Features) -> Simulator:
        return Simulator(self.rules, features, self.jobs)


@dataclass(frozen=True, kw_only=True)
class Learner(ABC):
    """A frozen dataclass of settings, whose docstring's `Attributes` are the command's help, and `learn`.

    Only `learn` is needed. Each of our own has a `revision`, which must rise whenever the same settings would give
    other results.

    Attributes:
        iterations: Stop after this many. By default the run ends when `learn` does.
    """

    iterations: int = UNTIL_IT_STOPS

    name: ClassVar[str]  # in reports and on the command line; by default that of the class
    scoring_games: ClassVar[int] = 100  # the default number of games that score each checkpoint
    long_game_pieces: ClassVar[int] = 500_000  # where BCTS mostly survives so many, its policies are scored by estimate

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if not hasattr(cls, "name"):
            cls.name = cls.__name__

    def __post_init__(self) -> None:
        if self.iterations is UNTIL_IT_STOPS:  # a subclass may give the number without declaring a field
            object.__setattr__(self, "iterations", type(self).iterations)
        if self.iterations is not UNTIL_IT_STOPS:
            whole_number("iterations", self.iterations, 1, MAX_ITERATIONS)

    @abstractmethod
    def learn(self, run: Run) -> Iterator[tuple[Policy | PolicyFunction, int]]:
        """After each iteration, yield the policy and the calls to the generative model so far.

        A function gets the learner's `features` and `observation` if it has such settings, and else those of
        `evaluate`. The run ends after `iterations`, or if that is not set when this does.
        """

    @property
    def told(self) -> str:
        """What it knows in advance, in a few words: features, directions, start states."""
        return "not stated"

    def check(self, rules: Rules) -> None:  # noqa: B027
        """Raise ValueError or ImportError if it cannot learn under these rules, before anything is written."""

    def resolved(self) -> Self:
        """The same learner, with every setting that a preset supplies spelled out. A folder records these."""
        return self

    def checkpoints(self) -> list[int]:
        """The iterations after which the policy is scored. The last one always is."""
        if self.iterations is UNTIL_IT_STOPS:
            return [digit * 10**power for power in range(7) for digit in (1, 2, 5)]
        return sorted({math.ceil(self.iterations * tenth / 10) for tenth in range(1, 11)})

    def nominal_calls(self, rules: Rules) -> int | None:
        """The budget of one iteration as the literature counts it, where that differs from the calls made."""
        return None
