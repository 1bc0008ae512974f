"""The classifier's loss, and its minimization by CMA-ES."""

import math

import numpy as np
from numpy.typing import NDArray

from tetris_gym.engine import instruction_sets
from tetris_gym.threads import run_in_slices

Floats = NDArray[np.float64]

POPULATION_PER_FEATURE = 15
_SLICE = 512  # states that are summed in float32, and whose rows stay in the cache for the whole population


class Regret:
    """The mean over states of max_a Q(s, a) - Q(s, π(s)), for greedy linear policies π."""

    def __init__(self, jobs: int = 1, kernel: str | None = None) -> None:
        self._kernel = instruction_sets.load("agents.learners.cbmpi.classifier.regret", kernel)
        self._jobs, self._states = jobs, 0
        self._slices: list[tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.int64]]] = []

    def add(self, features: NDArray[np.float32], values: Floats, mask: NDArray[np.bool_]) -> None:
        """Take in states, given their (N, A, F) features, their (N, A) values Q, and which actions are safe."""
        self._states += len(mask)
        regrets = values.max(1, keepdims=True, where=mask, initial=-np.inf) - values
        matters = (mask & (regrets > 0)).any(1)  # elsewhere no policy can go wrong
        kept = mask & matters[:, None]
        features, regrets = features[kept], regrets[kept].astype(np.float32)
        starts = np.append(0, kept.sum(1)[matters].cumsum())
        self._slices += [(features, regrets, starts[i : i + _SLICE + 1]) for i in range(0, len(starts) - 1, _SLICE)]

    def __call__(self, population: Floats) -> Floats:
        """The loss of each row of weights."""
        count, features = population.shape
        block = self._kernel.BLOCK
        padded = np.zeros((math.ceil(count / block) * block, features), np.float32)
        padded[:count] = population
        weights = padded.reshape(-1, block, features).transpose(0, 2, 1).copy()
        totals = np.zeros((len(self._slices), len(weights), block), np.float32)

        def add_slice(one: slice) -> None:
            self._kernel.add_regrets(*self._slices[one.start], weights, totals[one.start])

        run_in_slices(add_slice, len(totals), 1, self._jobs)
        return totals.sum(0, np.float64).ravel()[:count] / self._states


def minimize(loss: Regret, start: Floats, spread: float, generations: int, rng: np.random.Generator) -> Floats:
    """Run CMA-ES, which selects the better half of each generation, and return its last mean.

    That mean and `start` are scaled to length 1. `spread` is the first standard deviation of each weight.
    """
    from cmaes import CMA

    size = POPULATION_PER_FEATURE * len(start)
    search = CMA(start / np.linalg.norm(start), spread, seed=int(rng.integers(1 << 32)), population_size=size)
    for _ in range(generations):
        population = [search.ask() for _ in range(size)]
        losses = loss(np.array(population))
        if np.count_nonzero(losses == losses.min()) > size // 2:  # the selection would be blind
            break
        search.tell(list(zip(population, losses.tolist(), strict=True)))
    return search.mean / np.linalg.norm(search.mean)
