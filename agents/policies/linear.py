"""Policies that play the safe placement with the greatest weighted sum of features, the published ones among them."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from agents.policies.base import Policy, best_safe, feature_table, plays_compiled
from regression.errors import Refusal
from regression.storage import converted
from tetris_gym import Rules, Simulator
from tetris_gym.engine.weights import one_policy
from tetris_gym.features import Features, feature_list, feature_names
from tetris_gym.states import States

# Each feature set's weights, in its order. BCTS is from Thiery and Scherrer (2009), DT from Scherrer et al. (2015).
PUBLISHED = {
    "bcts": ("bcts", (-24.04, -19.77, -13.08, -12.63, -10.49, -9.22, 6.60, -1.61)),
    "dellacherie": ("dellacherie", (-1, -4, -1, -1, -1, 1)),
    "dt10": ("dt", (-9.65, -3.31, 0.95, -2.18, -2.22, -2.17, 2.42, -0.81, 1.27)),
    "dt20": ("dt", (-9.48, -6.32, 2.03, -2.68, -2.71, -2.41, 1.38, -0.43, 0.89)),
    "equal-weights": ("bcts", (-1, -1, -1, -1, -1, -1, 1, -1)),
}


class LinearPolicy(Policy):
    """Plays the safe placement whose afterstate has the greatest weighted sum of features.

    Of equal placements it plays the lowest action. It uses a hold, and with a preview plays the first of the two
    placements whose sums are greatest together.

    Args:
        weights: One for each feature.
        features: A feature set, or a list of sets, names and your own functions.
        rules: The defaults for scoring it.

    Attributes:
        weights: As given, and read-only.
        feature_names: The name of each weight's feature.

    Examples:
        >>> from agents import LinearPolicy, evaluate
        >>> policy = LinearPolicy([-4, -1], ["holes", "landing_height"])
        >>> round(evaluate(policy, games=100, seed=0).mean_lines)
        28
    """

    kind = "linear"

    def __init__(self, weights: ArrayLike, features: Features = "bcts", rules: Rules | None = None) -> None:
        self.rules = Rules() if rules is None else rules
        self.features = feature_list(features, self.rules.width)
        self.feature_names = feature_names(self.features, self.rules.width)
        self._scoring_weights = one_policy(weights, self.feature_names)
        self.weights = np.array(weights, np.float64)
        self.weights.flags.writeable = False

    def __repr__(self) -> str:
        return f"LinearPolicy({self.weights.tolist()}, {list(self.features)}, {self.rules!r})"

    def __call__(self, observations: Any, masks: ArrayLike) -> Any:
        """Choose from the environment's observations. It does not look ahead at a preview, which needs the state.

        Args:
            observations: One (A, F) `"features"` observation, or a batch of them.
            masks: The mask of the safe actions, or a batch of them.

        Returns:
            The action, or one for each game.
        """
        features = np.asarray(feature_table(observations), np.float32)
        if features.ndim < 2 or features.shape[-1] != len(self.feature_names):
            names = ", ".join(self.feature_names)
            raise Refusal(f"the policy needs the features {names}, but got shape {features.shape}")
        # A row for each feature. NumPy adds whole rows one after another, which rounds as the engine's sum does.
        terms = np.multiply(features.reshape(-1, features.shape[-1]).T, self._scoring_weights[:, None], order="C")
        return best_safe(terms.sum(0).reshape(features.shape[:-1]), masks)

    def actions(self, simulator: Simulator, states: States) -> NDArray[np.int64]:
        return simulator.shortlist(states, self.weights, 1).actions[:, 0]

    def play(self, simulator: Simulator, states: States, max_pieces: int) -> tuple[States, NDArray[np.int64]]:
        if not plays_compiled(self):
            return super().play(simulator, states, max_pieces)
        return simulator.play(states, self.weights, max_pieces)

    def simulator(self, rules: Rules, jobs: int | None = None) -> Simulator:
        by_column = any(isinstance(name, str) and name.startswith("height_") for name in self.features)
        if by_column and rules.width != self.rules.width:
            raise Refusal(f"the policy weighs each column of a board {self.rules.width} wide, not {rules.width}")
        return super().simulator(rules, jobs)

    def to_json(self) -> dict[str, Any]:
        return {"features": list(self.features), "weights": self.weights.tolist()}

    @classmethod
    def from_json(cls, stored: dict[str, Any], rules: Rules) -> Self:
        return cls(converted(stored["weights"], list[float]), stored["features"], rules)


def published(name: str) -> LinearPolicy:
    features, weights = PUBLISHED[name]
    return LinearPolicy(weights, features)
