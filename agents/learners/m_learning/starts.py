"""Where M-learning's states come from: its own games, as in the paper, or the highest boards that it has met."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from agents.learners.m_learning.search import Mask, Turns
from tetris_gym import Simulator
from tetris_gym.states import States

HEADROOM = 2  # a high board has at most this many empty rows


class Starts(ABC):
    """The `states` from which the next iteration rolls out. They begin as new games."""

    calls_to_move: ClassVar[int]  # what it costs to move on from one state

    def __init__(self, simulator: Simulator, count: int, rng: np.random.Generator) -> None:
        self.simulator, self.rng = simulator, rng
        self.states = simulator.new_games(count, rng)

    def begin_again(self) -> None:
        self.states = self.simulator.new_games(len(self.states), self.rng)

    @abstractmethod
    def move_on(self, turns: Turns, actions: NDArray[np.int64], ends: States) -> Mask:
        """Replace the states, given each one's best action and where the rollouts ended.

        Returns which of the old states give a choice set.
        """


class OwnGames(Starts):
    """Takes the action. A game that it loses gives no choice set, and begins again."""

    calls_to_move = 1

    def move_on(self, turns: Turns, actions: NDArray[np.int64], ends: States) -> Mask:
        moved, _ = self.simulator.step(self.states[turns.taken], actions[turns.taken])
        lost = moved["lost"].copy()
        if lost.any():
            moved[lost] = self.simulator.new_games(lost.sum(), self.rng)
        self.states = np.concatenate([self.states[~turns.taken], moved])
        recorded = turns.compared.copy()
        recorded[turns.taken] &= ~lost
        return recorded


class HighBoards(Starts):
    """A random choice of the high boards where rollouts ended, and then of the next highest. They cost no calls."""

    calls_to_move = 0

    def move_on(self, turns: Turns, actions: NDArray[np.int64], ends: States) -> Mask:
        is_saving_up = not turns.compared.any() and not turns.taken.all()  # for a state that it could not afford
        if not is_saving_up:
            count = len(self.states)
            pool = np.concatenate([ends[~ends["lost"]], self.simulator.new_games(count, self.rng)])
            empty_rows = (pool["rows"] == 0).sum(1)
            order = np.argsort(np.maximum(empty_rows, HEADROOM) + self.rng.random(len(pool)), kind="stable")
            self.states = pool[order[:count]]
        return turns.compared
