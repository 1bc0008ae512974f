"""CBMPI and DPI, after Scherrer, Ghavamzadeh, Gabillon, Lesner and Geist (JMLR 16, 2015)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from agents.learner import Learner, Run
from agents.learners.classifier.fit import Choices, Floats, Regret, minimize
from agents.learners.start_states import sample_start_states
from agents.policies.linear import LinearPolicy
from tetris_gym import Rules, Simulator
from tetris_gym.features import feature_names
from tetris_gym.rules import whole_number
from tetris_gym.simulator import Rollouts
from tetris_gym.states import States

MAX_STATES = 1_000_000
_AT_ONCE = 2048  # states times rollouts, so that their results stay in the cache
_DIVERGED = 1e12  # with few states the values can grow without bound, and must not overflow


@dataclass(frozen=True, kw_only=True)
class CBMPI(Learner):
    """Classification-based modified policy iteration.

    Attributes:
        iterations: Rounds of rollouts, regression and classification.
        states: N, the start states of each iteration.
        rollouts: M, the rollouts from each action of each state.
        steps: m, the pieces that a rollout places after its first.
        features: A feature set, or feature names separated by commas.
        generations: The most that CMA-ES takes in one iteration.
    """

    iterations: int = 10
    states: int = 42_000
    rollouts: int = 1
    steps: int = 5
    features: str = "dt"
    generations: int = 30

    name: ClassVar[str] = "cbmpi"
    learns_values: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_number("states", self.states, 1, MAX_STATES)
        whole_number("rollouts", self.rollouts, 1, 100)
        whole_number("steps", self.steps, 1, 999)
        whole_number("generations", self.generations, 1, 10_000)

    def learn(self, run: Run) -> Iterator[tuple[LinearPolicy, int]]:
        simulator = run.simulator(self.features)
        pool = sample_start_states(simulator, 2 * self.states, run.rng("start states"))
        run.figures["start_state_pieces"] = pool.pieces
        weights = run.rng("first policy").normal(size=len(simulator.feature_names))
        value = Value(run.rules, np.zeros(len(weights) + 6)) if self.learns_values else None

        for iteration in range(self.iterations):
            rng = run.rng("iteration", iteration)
            drawn = rng.choice(len(pool.states), self.states, replace=False)
            batches = np.array_split(pool.states[drawn], min(self.states, -(-self.states * self.rollouts // _AT_ONCE)))

            # Both steps back up the old value function.
            loss = Regret((self.action_values(simulator, batch, weights, value, rng) for batch in batches), run.jobs)
            if value is not None:
                returns = np.concatenate(
                    [self.state_values(simulator, batch, weights, value, rng) for batch in batches]
                )
                value = Value.fit(run.rules, pool.states[drawn], pool.features[drawn], returns)
            weights = minimize(loss, weights, self.generations, rng)
            yield LinearPolicy(weights, self.features, run.rules), simulator.calls

    def action_values(
        self, simulator: Simulator, states: States, weights: Floats, value: "Value | None", rng: np.random.Generator
    ) -> Choices:
        """Each action's features, its mean return over M rollouts of m + 1 pieces, and whether it is safe."""
        after = simulator.afterstates(states, boards=False)
        rollouts = simulator.rollouts(states, weights, self.steps + 1, self.rollouts, seed=rng)
        return after.features, _backed_up(rollouts, value).mean(-1), after.mask

    def state_values(
        self, simulator: Simulator, states: States, weights: Floats, value: "Value", rng: np.random.Generator
    ) -> Floats:
        """The return of one rollout of m pieces from each state."""
        greedy = simulator.shortlist(states, weights, 1).actions == np.arange(simulator.rules.actions)
        return _backed_up(simulator.rollouts(states, weights, self.steps, candidates=greedy, seed=rng), value)[
            greedy, 0
        ]

    @property
    def told(self) -> str:
        return f"{self.features} features; start states from games of BCTS"

    def check(self, rules: Rules) -> None:
        feature_names(self.features, rules.width)

    def checkpoints(self) -> list[int]:
        """Most of the learning happens in the first few iterations."""
        later = range(1, self.iterations) if self.iterations <= 10 else (1, 2, 3, 5, 10, 20, 30, 50, 100, 200, 300, 500)
        return [*(iteration for iteration in later if iteration < self.iterations), self.iterations]

    def nominal_calls(self, rules: Rules) -> int:
        """(m + 1) M N |A|, where the paper takes |A| as 32 on a board 10 wide: two fewer than the action space."""
        return (self.steps + 1) * self.rollouts * self.states * (rules.actions - 2)


@dataclass(frozen=True, kw_only=True)
class DPI(CBMPI):
    """Direct policy iteration: CBMPI without a value function."""

    name: ClassVar[str] = "dpi"
    learns_values: ClassVar[bool] = False


@dataclass(frozen=True, eq=False)
class Value:
    """Linear in the features of the placement that led to a state, a constant, and five bumps in its mean height."""

    rules: Rules
    weights: Floats

    @classmethod
    def fit(cls, rules: Rules, states: States, features: NDArray[np.float32], returns: Floats) -> "Value":
        design = np.hstack([features, _height_basis(rules)[_summed_heights(states)]])
        return cls(rules, np.linalg.lstsq(design, returns.clip(-_DIVERGED, _DIVERGED))[0])

    def __call__(self, states: States, features: NDArray[np.float32]) -> Floats:
        by_height = _height_basis(self.rules) @ self.weights[-6:]
        return np.einsum("...f,f", features, self.weights[:-6]) + by_height[_summed_heights(states)]


def _backed_up(rollouts: Rollouts, value: Value | None) -> Floats:
    """The lines of each rollout, plus the value of its last state unless that is lost."""
    if value is None:
        return rollouts.returns
    return rollouts.returns + np.where(rollouts.lost, 0, value(rollouts.states, rollouts.features))


def _height_basis(rules: Rules) -> Floats:
    """The constant and the five radial functions, for each possible sum of the column heights."""
    mean_height = np.arange(rules.width * rules.height + 1)[:, None] / rules.width
    bumps = np.exp(-((mean_height - np.arange(5) * rules.height / 4) ** 2) / (2 * (rules.height / 5) ** 2))
    return np.hstack([np.ones_like(mean_height), bumps])


def _summed_heights(states: States) -> NDArray[np.uint16]:
    """Each row adds one for every column that has a filled cell in it or above it."""
    covered, total = np.zeros((2, *states.shape), np.uint16)
    for row in np.moveaxis(states["rows"], -1, 0)[::-1]:
        covered |= row
        total += np.bitwise_count(covered)
    return total
