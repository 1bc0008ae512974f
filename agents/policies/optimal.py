"""The best possible play on a board that `solve` takes."""

import functools
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from agents.policies.base import Policy
from agents.scoring.exact import solve
from agents.scoring.exact.boards import encode
from tetris_gym import Rules, Simulator
from tetris_gym.states import States


@dataclass(frozen=True)
class OptimalPolicy(Policy):
    """Solves whichever rules it is asked to play by, and plays the placement with the most lines now and to come."""

    rules: Rules = field(default_factory=Rules)
    features: tuple[str, ...] = ("holes",)

    def simulator(self, rules: Rules, jobs: int | None = None) -> Simulator:
        _values(rules)
        return super().simulator(rules, jobs)

    def actions(self, simulator: Simulator, states: States) -> NDArray[np.int64]:
        rules = simulator.rules
        every = simulator.shortlist(states, np.zeros(len(simulator.feature_names)), rules.actions)
        worth = np.where(every.actions >= 0, every.lines + _values(rules)[encode(every.rows, rules)], -1)
        return every.actions[np.arange(len(states)), worth.argmax(1)]


@functools.lru_cache(1)
def _values(rules: Rules) -> NDArray[np.float64]:
    return solve(rules=rules, progress=True).values
