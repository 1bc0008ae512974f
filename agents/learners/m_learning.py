"""M-learning: Algorithms 1 and 2 of the supplement to Lichtenberg and Şimşek (ICML 2019)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from agents import dominance
from agents.learner import Learner, Run
from agents.policies.linear import LinearPolicy
from regression.choice_fit import ChoiceSets
from tetris_gym import Rules
from tetris_gym.features import feature_names

ALPHAS = np.concatenate(([0.0], np.geomspace(1e-8, 1e4, 99)))


@dataclass(frozen=True, kw_only=True)
class MLearning(Learner):
    """M-learning: fit a conditional logit to the placements that rollouts prefer.

    Attributes:
        iterations: Choice sets to learn from.
        penalty: What regularizes the weights.
        preset: The defaults of the other settings.
        features: A feature set, or feature names separated by commas.
        filter: The dominance filter that picks the placements to roll out.
    """

    iterations: int = 300
    penalty: Literal["stew", "ridge", "nonnegative", "none", "equal-weights"] = "stew"
    preset: Literal["paper", "efficient"] = "paper"
    features: str | Sequence[str] = "bcts"
    filter: dominance.Filter = "cumulative"

    name: ClassVar[str] = "m-learning"

    @property
    def told(self) -> str:
        return "features, their directions and order"

    def check(self, rules: Rules) -> None:
        feature_names(self.features, rules.width)
        if self.preset != "paper":
            raise ValueError("the efficient preset is not built yet")

    def checkpoints(self) -> list[int]:
        return [k for k in (3, 5, 10, 20, 50, 100, 200, 300) if k < self.iterations] + [self.iterations]

    def nominal_calls(self, rules: Rules) -> int:
        return rules.actions * 7 * 10

    def learn(self, run: Run) -> Iterator[tuple[LinearPolicy, int]]:
        simulator, rng = run.simulator(self.features), run.rng("m-learning")
        names = simulator.feature_names
        signs, order = dominance.directions(names), dominance.importance(names)
        weights = np.ones(len(names)) if self.penalty == "equal-weights" else rng.normal(0, 0.1, len(names))
        policy = LinearPolicy(signs * weights, names, run.rules)
        state = simulator.new_games(1, rng)
        data = []
        for k in range(1, self.iterations + 1):
            after = simulator.afterstates(state, boards=False)
            directed, mask = after.features[0] * signs, after.mask[0]
            candidates = dominance.undominated(directed, mask, self.filter, order)
            rollouts = simulator.rollouts(
                state, policy.weights, 10, 7, discount=0.995, candidates=candidates[None], seed=rng
            )
            values = np.where(candidates, rollouts.returns[0].mean(1), -np.inf)
            action = rng.choice(np.flatnonzero(values == values.max()))
            state, _ = simulator.step(state, action)
            if state["lost"][0]:
                state = simulator.new_games(1, rng)
            else:
                data.append((directed[mask], np.flatnonzero(mask) == action))
            if self.penalty != "equal-weights" and len(data) > 1 and (k <= 50 or k % 100 == 0):
                rows, chosen = zip(*data[-min(50, k // 2 + 2) :], strict=True)
                sets = ChoiceSets(np.concatenate(rows), np.concatenate(chosen), [len(row) for row in rows])
                if self.penalty == "stew" or self.penalty == "ridge":
                    weights = sets.cross_validate(ALPHAS, penalty=self.penalty).coef
                else:
                    weights = sets.fit(penalty="none", nonnegative=self.penalty == "nonnegative")
                policy = LinearPolicy(signs * weights, names, run.rules)
            yield policy, simulator.calls
