"""The unit in which M-learning measures each feature, so that equal weights make sense for a user's own too."""

import numpy as np
from numpy.typing import NDArray

from tetris_gym import Simulator

# On an empty board 10 wide, the built-in features that vary have spreads from 0.35 to 2.1.
LEAST_SPREAD, MOST_SPREAD = 0.25, 4.0
FIRST_STATES = 64


def feature_units(simulator: Simulator, rng: np.random.Generator) -> NDArray[np.float64]:
    """1, or the spread of a user's feature that varies far more or far less than the built-in ones do.

    The spread is the standard deviation among the placements of a new game's first piece. Reading them is no call.
    """
    is_own = np.array([callable(feature) for feature in simulator.features])
    if not is_own.any():
        return np.ones(len(is_own))
    after = simulator.afterstates(simulator.new_games(FIRST_STATES, rng), boards=False)
    spreads = np.sqrt(after.features.astype(np.float64).var(1, where=after.mask[..., None]).mean(0))
    varies = spreads > 1e-5 * abs(after.features).max((0, 1))  # by more than rounding
    return np.where(is_own & varies & ((spreads < LEAST_SPREAD) | (spreads > MOST_SPREAD)), spreads, 1.0)
