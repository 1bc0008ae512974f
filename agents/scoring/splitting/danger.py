"""Measures of how near a game is to losing. Any measure gives the right rate of losses, but a good one far sooner."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from agents.policies.value import ValuePolicy
from tetris_gym import Rules
from tetris_gym.states import States, summed_heights

BINS_IN_A_ROW = 1.5  # of mean height. BCTS's risk grows about 2.5 times with each row
BINS_IN_A_LOG = 1.0  # of a network's risk
BINS_IN_A_ROW_BESIDE_IT = 0.3


@dataclass(frozen=True)
class Danger:
    """The mean height of the columns, or with a `network` mostly its risk. Height still guards its blind spots."""

    network: ValuePolicy | None = None

    def __str__(self) -> str:
        return "height" if self.network is None else "a network's risk"

    def binning(self, rules: Rules) -> tuple[int, Callable[[States], NDArray[np.int64]]]:
        """The number of bins, and a function that gives each game's."""
        network = self.network
        if network is None:
            top = BINS_IN_A_ROW * rules.height

            def measure(states: States) -> NDArray[np.floating]:
                return summed_heights(states["rows"]) * (BINS_IN_A_ROW / rules.width)
        else:
            simulator = network.simulator(rules, 1)
            lowest = min(float(network.values(simulator, simulator.new_games(1, 0))[0]), 0) - 1
            top = BINS_IN_A_ROW_BESIDE_IT * rules.height - BINS_IN_A_LOG * lowest

            def measure(states: States) -> NDArray[np.floating]:
                by_height = summed_heights(states["rows"]) * (BINS_IN_A_ROW_BESIDE_IT / rules.width)
                return by_height + BINS_IN_A_LOG * (network.values(simulator, states) - lowest)

        count = min(math.ceil(top), 1000)
        return count, lambda states: measure(states).astype(np.int64).clip(0, count - 1)
