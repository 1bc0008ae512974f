"""The choice sets that M-learning stores, the logit that it fits to them, and the table that it writes of them."""

from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agents.learners.m_learning.search import Floats, Mask, Placements
from regression.choice_fit import ChoiceSets

if TYPE_CHECKING:
    from agents.learners.m_learning import MLearning

ALPHAS = np.concatenate(([0.0], np.geomspace(1e-8, 1e4, 99)))


class Choices(NamedTuple):
    """The choice sets of one iteration, with a row for each placement."""

    features: NDArray[np.float32]
    shares: Floats  # the targets of the fit, which sum to 1 in each set
    sizes: NDArray[np.intp]
    chosen: Mask


class Fit(NamedTuple):
    weights: Floats  # in the features' own signs
    alpha: float
    loss: float  # the mean over the batch's sets of the negative log-likelihood


class ChoiceData:
    """D of Algorithm 1. `settings` are resolved."""

    def __init__(self, settings: "MLearning", names: Sequence[str]) -> None:
        self.settings = settings
        self._newest: deque[Choices] = deque(maxlen=settings.batch)
        # The supplement's Table 2, whose features are undirected. Only soft targets have a column of shares.
        self.table: list[list[Any]] = [["choice_set", "choice", *names, *(["share"] if settings.temperature else [])]]
        self._sets_in_table = 0

    def append(self, placements: Placements, advantages: Floats, best: NDArray[np.intp], recorded: Mask) -> None:
        """Store a choice set for each of the `recorded` states."""
        if not recorded.any():
            return
        chosen = np.arange(advantages.shape[1]) == best[:, None]
        odds = np.exp(advantages / self.settings.temperature) if self.settings.temperature else chosen
        shares = odds / odds.sum(1, keepdims=True)
        members = placements.actions >= 0 if self.settings.whole_sets else placements.candidates
        rows = members & recorded[:, None]
        self._newest.append(Choices(placements.features[rows], shares[rows], rows.sum(1)[recorded], chosen[rows]))
        if self.settings.write_choices:
            self._extend_table(self._newest[-1])

    def fit(self, iteration: int, equal_weights: Floats) -> Fit | None:
        """The logit of the n(k) newest choice sets, or None while they are too few.

        `equal_weights` are the directions over the units: the factors that make the features comparable.
        """
        newest = list(self._newest)
        if self.settings.forget:
            newest = newest[-(iteration // 2 + 2) :]
        if sum(len(choices.sizes) for choices in newest) < 2:
            return None
        features, shares, sizes, _ = map(np.concatenate, zip(*newest, strict=True))
        batch = ChoiceSets(features * equal_weights, shares, sizes)

        penalty, alpha = self.settings.penalty, self.settings.alpha
        if penalty != "stew" and penalty != "ridge":
            alpha, weights = 0.0, batch.fit(penalty="none", nonnegative=penalty == "nonnegative")
        elif isinstance(alpha, str):
            best = batch.cross_validate(ALPHAS, penalty=penalty, scoring=alpha)
            alpha, weights = best.alpha, best.coef
        else:
            weights = batch.fit(alpha, penalty=penalty)
        return Fit(equal_weights * weights, alpha, -batch.log_likelihood(weights) / len(batch))

    def _extend_table(self, choices: Choices) -> None:
        sets = self._sets_in_table + np.repeat(np.arange(len(choices.sizes)), choices.sizes)
        self._sets_in_table += len(choices.sizes)
        columns = [sets, choices.chosen.astype(int), *choices.features.T]
        if self.settings.temperature:
            columns.append(choices.shares)
        self.table.extend(map(list, zip(*(column.tolist() for column in columns), strict=True)))
