"""A table of alternatives sorted into its choice sets, with the folds and directions that it suggests."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri

from regression.choice_fit import ChoiceSets
from regression.errors import Refusal
from regression.inputs.weights import checked_weights
from regression.solvers.folds import FOLDS, assign_set_folds, number_groups
from regression.solvers.lasso import lasso_directions
from regression.solvers.least_squares import EPSILON, SIGNIFICANCE, Array, Rows, StackedProblems

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class ChoiceRows:
    """The alternatives that were on offer, with the rows of each set adjacent."""

    X: Array
    chosen: Array
    sizes: Rows  # of each set
    counts: Array  # how many times each set counts

    @classmethod
    def of(cls, X: Array, y: Array, groups: ArrayLike | None, sample_weight: ArrayLike | None) -> Self:
        """Rows of weight 0 are left out, and only they may hold NaN."""
        labels, member = number_sets(groups, len(X))
        if (other := ~np.isin(y, (0, 1))).any():
            raise Refusal(f"the choices must be 0 or 1, not {y[other][0].item()!r}")
        chosen = y.astype(np.float64)
        weights = np.ones(len(X)) if sample_weight is None else checked_weights(sample_weight, len(X))
        offered = weights > 0
        used = np.bincount(member, offered) > 0
        made = np.bincount(member, chosen)
        if (wrong := np.flatnonzero(used & (made != 1))).size:
            raise Refusal(f"choice set {labels[wrong[0]]} has {made[wrong[0]]:g} chosen rows, and must have one")
        counts = np.bincount(member, chosen * weights).astype(np.float64)
        if (wrong := np.flatnonzero(used & (counts == 0))).size:
            raise Refusal(
                f"the chosen row of set {labels[wrong[0]]} has a sample_weight of 0, so it was not on offer:"
                " to leave out a set, give all its rows 0"
            )
        if (uneven := member[offered & ~np.isclose(weights, counts[member], rtol=1e-9, atol=0)]).size:
            warnings.warn(
                f"sample_weight differs within choice set {labels[uneven[0]]}: a set counts as many times as the"
                " weight of its chosen row, and of the other weights only a 0, for not on offer, has any effect",
                stacklevel=4,
            )
        if (blank := member[offered & np.isnan(X).any(axis=1)]).size:
            raise Refusal(
                f"X has NaN in choice set {labels[blank[0]]}: if that alternative was not on offer,"
                " give its row a sample_weight of 0"
            )
        sizes = np.bincount(member[offered], minlength=len(labels))[used]
        if not offered.all() and sizes.max() == 1:
            raise Refusal("sample_weight leaves no set with two alternatives: give all of a set's rows its weight")
        order = np.flatnonzero(offered)[np.argsort(member[offered], kind="stable")]
        return cls(X[order], chosen[order], sizes, counts[used])

    @cached_property
    def sets(self) -> ChoiceSets:
        return ChoiceSets(self.X, self.chosen, self.sizes, self.counts)

    def part(self, keep: Mask) -> "ChoiceRows":
        """The sets that `keep` marks."""
        if keep.all():
            return self
        rows = np.repeat(keep, self.sizes)
        return ChoiceRows(self.X[rows], self.chosen[rows], self.sizes[keep], self.counts[keep])

    @cached_property
    def varies(self) -> Mask:
        """(sets, p) whether a column differs within a set by more than rounding."""
        highest, lowest = np.maximum.reduceat(self.X, self._starts), np.minimum.reduceat(self.X, self._starts)
        return highest - lowest > 16 * EPSILON * np.abs(highest)

    def folds(self, most: int = FOLDS) -> Rows:
        """Each set's fold."""
        member = np.repeat(np.arange(len(self.sizes)), self.sizes)
        # The count is part of what a set holds. On the chosen row alone, it is a column that varies within sets.
        counts = self.chosen * self.counts[member]
        columns = self.X[:, self.varies.any(axis=0)]
        if np.ptp(self.counts) > 0:
            columns = np.column_stack([columns, counts])
        return assign_set_folds(columns, self.chosen, member, folds=most)

    def learned_directions(self, rule: str) -> Array:
        """+1 or -1 for each column, by one of `LEARNED_DIRECTIONS`."""
        live = self.varies.any(axis=0)
        within = np.column_stack([self.X * live, self.chosen])
        within -= np.repeat(within[self._starts], self.sizes, axis=0)
        within -= np.repeat(np.add.reduceat(within, self._starts) / self.sizes[:, None], self.sizes, axis=0)
        within *= np.repeat(np.sqrt(self.counts), self.sizes)[:, None]
        X, y = within[:, :-1], within[:, -1]
        if rule == "lasso":
            return lasso_directions(X, y, np.repeat(self.folds(), self.sizes))
        linear = StackedProblems.of_rows(X, y, standardize=True, fit_intercept=True)
        if rule == "correlation" or not live.any():
            return linear.signs[0]
        sets = self.sets.restricted(live)
        weights, errors = np.zeros(live.shape), np.full(live.shape, np.inf)
        weights[live] = sets.fit(penalty="none")
        errors[live] = sets.std_error(weights[live], penalty="none")
        signs = np.where(np.abs(weights) > -ndtri(SIGNIFICANCE / 2) * errors, np.sign(weights), linear.signs[0])
        # Separable choices leave the logit without standard errors, however clear they are. A linear model has them.
        free_rows = self.counts @ (self.sizes - 1) + 1  # centring takes one from each set
        return np.where(np.isinf(errors), replace(linear, count=np.array([free_rows])).evident_signs[0], signs)

    @cached_property
    def _starts(self) -> Rows:
        return np.cumsum(self.sizes) - self.sizes


def number_sets(groups: ArrayLike | None, rows: int) -> tuple[NDArray[np.generic], Rows]:
    """The sorted labels of the sets, and each row's place among them."""
    if groups is None:
        raise Refusal("groups is required: give each row the label of its choice set")
    return number_groups(groups, rows)
