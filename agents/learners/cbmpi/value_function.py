"""CBMPI's value function."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tetris_gym import Rules
from tetris_gym.states import summed_heights

Floats = NDArray[np.float64]
Rows = NDArray[np.uint16]  # boards, as a state holds them

_DIVERGED = 1e12  # with few states the values can grow without bound, and must not overflow


@dataclass(frozen=True, eq=False)
class ValueFunction:
    """Linear in an afterstate's features, a constant, and five radial functions of its mean column height."""

    rules: Rules
    weights: Floats

    @classmethod
    def fit(cls, rules: Rules, rows: Rows, features: NDArray[np.float32], returns: Floats) -> "ValueFunction":
        design = np.hstack([features, _height_basis(rules)[summed_heights(rows)]])
        return cls(rules, np.linalg.lstsq(design, returns.clip(-_DIVERGED, _DIVERGED))[0])

    def __call__(self, rows: Rows, features: NDArray[np.float32]) -> Floats:
        by_height = _height_basis(self.rules) @ self.weights[-6:]
        return np.einsum("...f,f", features, self.weights[:-6]) + by_height[summed_heights(rows)]


def _height_basis(rules: Rules) -> Floats:
    """The constant and the five radial functions, for each possible sum of the column heights."""
    mean_height = np.arange(rules.width * rules.height + 1)[:, None] / rules.width
    bumps = np.exp(-((mean_height - np.arange(5) * rules.height / 4) ** 2) / (2 * (rules.height / 5) ** 2))
    return np.hstack([np.ones_like(mean_height), bumps])
