"""The classifier's loss, and its minimization by CMA-ES."""

import importlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from tetris_gym.engine.game import KERNEL
from tetris_gym.threads import run_in_slices

Floats = NDArray[np.float64]
Choices = tuple[NDArray[np.float32], Floats, NDArray[np.bool_]]  # features (N, A, F), Q (N, A) and mask (N, A)

POPULATION_PER_FEATURE = 15
FIRST_SPREAD = 0.3  # of each weight, around a start of length 1
_SLICE = 512  # states that are summed in float32, and whose rows stay in the cache for the whole population


class Regret:
    """The mean over states of max_a Q(s, a) - Q(s, π(s)), for greedy linear policies π."""

    def __init__(self, batches: Iterable[Choices], jobs: int = 1, kernel: str = KERNEL) -> None:
        self._kernel = importlib.import_module(f"agents.learners.classifier.regret_{kernel}")
        self._jobs, self._states = jobs, 0
        rows, regrets, sizes = [], [], [np.zeros(1, np.int64)]
        for features, values, mask in batches:
            self._states += len(mask)
            regret = values.max(1, keepdims=True, where=mask, initial=-np.inf) - values
            matters = (mask & (regret > 0)).any(1)  # elsewhere no policy can go wrong
            kept = mask & matters[:, None]
            rows.append(features[kept])
            regrets.append(regret[kept].astype(np.float32))
            sizes.append(kept.sum(1)[matters])
        self._features, self._regrets = np.concatenate(rows), np.concatenate(regrets)
        self._starts = np.concatenate(sizes).cumsum()

    def __call__(self, population: Floats) -> Floats:
        """The loss of each row of weights."""
        (count, features), block, states = population.shape, self._kernel.BLOCK, len(self._starts) - 1
        padded = np.zeros((-(-count // block) * block, features), np.float32)
        padded[:count] = population
        weights = padded.reshape(-1, block, features).transpose(0, 2, 1).copy()
        totals = np.zeros((-(-states // _SLICE), len(weights), block), np.float32)

        def add(part: slice) -> None:
            starts = self._starts[part.start : part.stop + 1]
            self._kernel.add_regrets(self._features, self._regrets, starts, weights, totals[part.start // _SLICE])

        run_in_slices(add, states, _SLICE, self._jobs)
        return totals.sum(0, np.float64).ravel()[:count] / self._states


def minimize(loss: Regret, start: Floats, generations: int, rng: np.random.Generator) -> Floats:
    """The mean of CMA-ES's last population, scaled to length 1. The library selects the better half of each."""
    from cmaes import CMA

    size = POPULATION_PER_FEATURE * len(start)
    search = CMA(start / np.linalg.norm(start), FIRST_SPREAD, seed=int(rng.integers(1 << 32)), population_size=size)
    for _ in range(generations):
        population = [search.ask() for _ in range(size)]
        losses = loss(np.array(population))
        if np.count_nonzero(losses == losses.min()) > size // 2:  # the selection would be blind
            break
        search.tell(list(zip(population, losses.tolist(), strict=True)))
    return search.mean / np.linalg.norm(search.mean)
