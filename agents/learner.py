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
    """One replication of a learner: what it is given, and what it may leave for `train` to store.

    Attributes:
        rules: The rules of the game to learn.
        seed: The seed given to `train`. Draw random numbers from `rng`.
        replication: Which of the independent runs this is, from 0.
        jobs: Threads that the learner may use, without changing its results.
        figures: Further counts that the learner may set, by name. They are reported as means over the replications.
        tables: Lists of rows that the learner may set, by name. Each is written as CSV, with its first row as header.
        snapshot: A slow learner sets this to a function that gives its whole state as of its last yield, as arrays by
            name.
        resumed: After a kill, the learner is started again with that state here, and goes on with the iteration that
            follows.
        keys: The rules of the keys, if its policies are scored by key presses.

    Examples:
        >>> run = Run(rules=Rules(width=6, height=6), seed=1)
        >>> simulator = run.simulator("bcts")
        >>> len(simulator.new_games(3, run.rng("games")))
        3
    """

    rules: Rules = field(default_factory=Rules)
    seed: int = 0
    replication: int = 0
    jobs: int = 1
    figures: dict[str, float] = field(default_factory=dict)
    tables: dict[str, list[list[Any]]] = field(default_factory=dict)
    snapshot: Callable[[], Arrays] | None = None
    resumed: Arrays | None = None
    keys: KeyRules | None = None

    _logged: dict[str, tuple[float, int]] = field(default_factory=dict, init=False, repr=False)  # sums and counts

    def log(self, /, **scalars: Any) -> None:
        """Record numbers such as losses, for `scalars.csv` and TensorBoard. Those of one iteration are averaged.

        Args:
            **scalars: One number under each name, as in `run.log(loss=0.3)`.
        """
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
        """Collect what was logged since this was last called. `train` does so after each iteration.

        Returns:
            The mean under each name.
        """
        logged, self._logged = self._logged, {}
        return {name: total / count for name, (total, count) in logged.items()}

    def rng(self, purpose: str, *indices: int) -> np.random.Generator:
        """Make a random stream of this replication's own. None of them deals the scoring games.

        Args:
            purpose: A name for what the stream is used for.
            *indices: Further whole numbers, such as the iteration.

        Returns:
            A generator, which is the same for the same seed, replication and arguments.
        """
        return np.random.default_rng(seed_sequence(self.seed, f"train {purpose}", self.replication, *indices))

    def simulator(self, features: Features) -> Simulator:
        """Make a simulator with this run's rules and threads.

        Args:
            features: The features that it measures: a set's name, or a list of names and functions.

        Returns:
            A new simulator. Its `calls` counts the calls made of it.
        """
        return Simulator(self.rules, features, self.jobs)


@dataclass(frozen=True, kw_only=True)
class Learner(ABC):
    """The base of every learning algorithm: its settings, and `learn`.

    A subclass needs only `learn`. If it is a frozen dataclass, its fields become options of `stew-tetris train`, with
    the `Attributes` of its docstring as their help. It may also set, on the class:

    - `name`, for reports and the command line; by default that of the class.
    - `scoring_games`, the default number of games that score each checkpoint.
    - `long_game_pieces`: where BCTS mostly survives so many pieces, the learner's policies are scored by estimate.

    Attributes:
        iterations: Stop after this many. By default the run ends when `learn` does.

    Examples:
        >>> from agents import LinearPolicy, train
        >>> class Guess(Learner):
        ...     def learn(self, run):
        ...         yield LinearPolicy(run.rng("weights").normal(size=8), "bcts", run.rules), 0
        >>> train(Guess(), games=5, max_pieces=100, jobs=1).lines.shape
        (1, 5)
    """

    iterations: int = UNTIL_IT_STOPS

    name: ClassVar[str]
    scoring_games: ClassVar[int] = 100
    long_game_pieces: ClassVar[int] = 500_000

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
        """Learn, one iteration at a time. The run ends after `iterations`, or if that is not set when this does.

        Args:
            run: The rules, the random streams and the log of this replication.

        Yields:
            policy: The policy after an iteration. A function gets the learner's `features` and `observation` if it has
                such settings, and else those of `evaluate`.
            calls: The calls so far. A call is one piece placed, or one look at the afterstates of another piece.
        """

    @property
    def told(self) -> str:
        """What it knows in advance, in a few words: features, directions, start states."""
        return "not stated"

    def check(self, rules: Rules) -> None:  # noqa: B027
        """Refuse rules under which it cannot learn, before anything is written.

        Args:
            rules: The rules of the run.

        Raises:
            ValueError: If the settings do not suit the rules.
            ImportError: If a package that it needs is missing.
        """

    def resolved(self) -> Self:
        """Spell out every setting that a preset supplies. A results folder records these.

        Returns:
            The same learner, with those settings.
        """
        return self

    def checkpoints(self) -> list[int]:
        """Say when the policy is scored. The last iteration always is.

        Returns:
            The iterations, rising. By default each tenth of `iterations`, or without those 1, 2, 5, 10, 20 and so on.
        """
        if self.iterations is UNTIL_IT_STOPS:
            return [digit * 10**power for power in range(7) for digit in (1, 2, 5)]
        return sorted({math.ceil(self.iterations * tenth / 10) for tenth in range(1, 11)})

    def nominal_calls(self, rules: Rules) -> int | None:
        """Give the budget of one iteration as the literature counts it.

        Args:
            rules: The rules of the run.

        Returns:
            The calls, or None if they are those that it makes.
        """
        return None
