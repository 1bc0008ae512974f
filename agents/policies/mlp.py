"""The actor of Stable-Baselines3's stock `MlpPolicy`, in NumPy, so that playing it needs no torch."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from agents.policies.base import Policy, best_safe, feature_table
from regression.errors import Refusal
from tetris_gym import Rules, Simulator
from tetris_gym.features import Features, feature_list
from tetris_gym.states import States

_LARGEST = float(np.finfo(np.float32).max)


class MlpPolicy(Policy):
    """Maps the flattened (A, F) observation through tanh layers to A logits, and plays the greatest safe one.

    Args:
        layers: Each layer's (outputs, inputs) weights and its biases, as torch's `Linear` holds them.
        features: Those in its observations.
        rules: The defaults for scoring it.
    """

    kind = "mlp"

    def __init__(
        self,
        layers: Sequence[tuple[ArrayLike, ArrayLike]],
        features: Features = "bcts",
        rules: Rules | None = None,
    ) -> None:
        self.rules = Rules() if rules is None else rules
        self.features = feature_list(features, self.rules.width)
        self.layers = [(_numbers(weights), _numbers(biases)) for weights, biases in layers]
        size = self.rules.actions * len(self.features)
        for number, (weights, biases) in enumerate(self.layers, 1):
            if biases.ndim != 1 or weights.shape != (len(biases), size):
                raise Refusal(
                    f"layer {number} must have {size} weights and a bias for each unit, but has weights of shape"
                    f" {weights.shape} and biases of shape {biases.shape}"
                )
            size = len(biases)
        if not self.layers or size != self.rules.actions:
            raise Refusal(f"the last layer must have a unit for each of the {self.rules.actions} actions")

    def __call__(self, observations: Any, masks: ArrayLike) -> Any:
        """Choose from the environment's observations.

        Args:
            observations: One (A, F) `"features"` observation, or a batch of them.
            masks: The mask of the safe actions, or a batch of them.

        Returns:
            The action, or one for each game.
        """
        table, shape = np.asarray(feature_table(observations), np.float64), (self.rules.actions, len(self.features))
        if table.shape[-2:] != shape:
            raise Refusal(f"the policy needs observations of shape {shape}, not {table.shape}")
        signal = table.reshape(*table.shape[:-2], shape[0] * shape[1])
        for weights, biases in self.layers[:-1]:
            signal = np.tanh(signal @ weights.T + biases)
        weights, biases = self.layers[-1]
        return best_safe(signal @ weights.T + biases, masks)

    def actions(self, simulator: Simulator, states: States) -> NDArray[np.int64]:
        after = simulator.afterstates(states, boards=False)
        return self(after.features, after.mask)

    def simulator(self, rules: Rules, jobs: int | None = None) -> Simulator:
        if rules.width != self.rules.width:
            raise Refusal(f"the network has the actions of a board {self.rules.width} wide, not {rules.width}")
        if rules.hold != self.rules.hold:
            raise Refusal(f"the network has the actions of a game {'with' if self.rules.hold else 'without'} a hold")
        return super().simulator(rules, jobs)

    def to_json(self) -> dict[str, Any]:
        layers = [{"weights": weights.tolist(), "biases": biases.tolist()} for weights, biases in self.layers]
        return {"features": list(self.features), "layers": layers}

    @classmethod
    def from_json(cls, stored: dict[str, Any], rules: Rules) -> Self:
        return cls([(layer["weights"], layer["biases"]) for layer in stored["layers"]], stored["features"], rules)


def _numbers(values: ArrayLike) -> NDArray[np.float64]:
    """In float64, where the rounding that depends on the size of a batch is too small to change a choice."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise Refusal("the rows of a layer's weights differ in length") from error
    if array.dtype.kind not in "fiu" or not (np.abs(array) <= _LARGEST).all():
        raise Refusal("weights and biases must be finite numbers in the range of float32")
    return array.astype(np.float64)
