"""CBMPI and DPI, after Scherrer, Ghavamzadeh, Gabillon, Lesner and Geist (JMLR 16, 2015)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from agents.learner import Learner, Run
from agents.learners.cbmpi.classifier.fit import Floats, Regret, minimize
from agents.learners.cbmpi.start_states import Heights, sample_start_states
from agents.learners.cbmpi.value_function import ValueFunction
from agents.policies.linear import LinearPolicy
from agents.settings import Within, check_settings, describe_features
from tetris_gym import Rules, Simulator
from tetris_gym.features import Features, feature_names
from tetris_gym.states import States

MAX_STATES = 1_000_000
_AT_ONCE = 2048  # states times rollouts, so that their results stay in the cache


@dataclass(frozen=True, kw_only=True)
class CBMPI(Learner):
    """Classification-based modified policy iteration.

    Attributes:
        iterations: Rounds of rollouts, regression and classification.
        states: N, the start states of each iteration.
        rollouts: M, the rollouts from each action of each state.
        steps: m, the pieces that a rollout places after its first.
        features: Sets, features and functions of your own, as in dt,max_height,mine.py:bumps.
        heights: The start states are BCTS's: its highest hundredth, which gives the published score, or about
            uniform in height, as the paper describes them.
        generations: The most that CMA-ES takes in one iteration.

    Examples:
        >>> from agents import train
        >>> learner = CBMPI(iterations=2, states=50)
        >>> train(learner, rules=Rules(width=6, height=6), games=5, jobs=1).policies[0].weights.shape
        (9,)
    """

    iterations: int = 10
    states: Annotated[int, Within(1, MAX_STATES)] = 42_000
    rollouts: Annotated[int, Within(1, 100)] = 1
    steps: Annotated[int, Within(1, 999)] = 5
    features: Features = "dt"
    heights: Heights = "highest"
    generations: Annotated[int, Within(1, 10_000)] = 10

    name: ClassVar[str] = "cbmpi"
    revision: ClassVar[int] = 1
    learns_values: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_settings(self)

    def learn(self, run: Run) -> Iterator[tuple[LinearPolicy, int]]:
        simulator = run.simulator(self.features)
        pool, pieces = sample_start_states(run.rules, 2 * self.states, self.heights, run.rng("states"))
        run.figures["start_state_pieces"] = pieces
        weights = run.rng("first policy").normal(size=len(simulator.feature_names))
        value = None

        for iteration in range(1, self.iterations + 1):
            rng = run.rng("iteration", iteration)
            states = pool[rng.choice(len(pool), self.states, replace=False)]
            greedy = simulator.shortlist(states, weights, 1, look_ahead=False)

            loss, greedy_values = Regret(run.jobs), np.empty(self.states)
            size = _AT_ONCE // self.rollouts
            for start in range(0, self.states, size):
                part = slice(start, start + size)
                after = simulator.afterstates(states[part], boards=False)
                values = self.action_values(simulator, states[part], weights, value, rng)
                loss.add(after.features, values, after.mask)
                greedy_values[part] = np.take_along_axis(values, greedy.actions[part], 1)[:, 0]

            # The value step makes no calls: the rollouts of the policy's own action go on for m steps after it.
            if self.learns_values:
                returns = greedy_values - np.take(run.rules.rewards, greedy.lines[:, 0])
                value = ValueFunction.fit(run.rules, greedy.rows[:, 0], greedy.features[:, 0], returns)

            # The greedy step. The exact minimum follows the rollouts' noise, so the search is short and narrows.
            weights = minimize(loss, weights, max(0.5 / iteration, 0.1), self.generations, rng)
            run.log(rollout_value=greedy_values.mean())
            yield LinearPolicy(weights, self.features, run.rules), simulator.calls

    def action_values(
        self,
        simulator: Simulator,
        states: States,
        weights: Floats,
        value: ValueFunction | None,
        rng: np.random.Generator,
    ) -> Floats:
        """Estimate Q by M rollouts: the rewards of m + 1 pieces, and the value of the last afterstate.

        Args:
            simulator: Plays the rollouts.
            states: The states to roll out from.
            weights: The weights of the rollouts' policy.
            value: The value function, or None to count the rewards alone.
            rng: Deals the pieces.

        Returns:
            The mean returns, of shape (states, actions).
        """
        rollouts = simulator.rollouts(states, weights, self.steps + 1, self.rollouts, seed=rng, look_ahead=False)
        if value is None:
            return rollouts.returns.mean(-1)
        # An afterstate's value allows for the chance that the next piece loses, so only an earlier loss cancels it.
        later = np.where(rollouts.pieces > self.steps, value(rollouts.states["rows"], rollouts.features), 0)
        return (rollouts.returns + later).mean(-1)

    @property
    def told(self) -> str:
        return f"{describe_features(self.features)} features; start states from games of BCTS (heights: {self.heights})"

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
    """Direct policy iteration: CBMPI without a value function.

    It has the settings of `CBMPI`.
    """

    name: ClassVar[str] = "dpi"
    revision: ClassVar[int] = 1
    learns_values: ClassVar[bool] = False
