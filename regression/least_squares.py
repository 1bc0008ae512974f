"""Centred and scaled least-squares problems, stacked so that one NumPy call serves every fold.

With more rows than columns the data are read once, in blocks, and only their moments are kept. Wide data stay as rows.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from regression.errors import Refusal

Array = NDArray[np.float64]

EPSILON = np.finfo(np.float64).eps
BLOCK_CELLS = 2**17
# Squares of values beyond this, or of their inverses, would leave the range of a double.
LARGEST_VALUE = 1e100
quiet_overflow = np.errstate(over="ignore", invalid="ignore")  # `_prepare` refuses such values, and says why


class Moments(NamedTuple):
    """For each of K sets of rows of [X, y]: their number, their mean, and their products about that mean."""

    size: Array  # (K,)
    mean: Array  # (K, p + 1)
    scatter: Array  # (K, p + 1, p + 1)

    @classmethod
    @quiet_overflow
    def of_folds(cls, X: Array, y: Array, k: int) -> Self:
        """The moments of k folds, where row i is in fold i % k."""
        n, p = X.shape
        # Measuring from each fold's first row avoids cancellation, and makes a constant column exactly zero.
        origin = np.zeros((k, p + 2))
        origin[:, :p], origin[:, p] = X[:k], y[:k]
        sums = np.zeros((k, p + 2, p + 2))
        step = k * max(BLOCK_CELLS // (k * (p + 2)), 512)
        for start in range(0, n, step):
            rows = min(step, n - start)
            folds = np.zeros((-(-rows // k), k, p + 2))
            block = folds.reshape(-1, p + 2)
            block[:rows, :p], block[:rows, p], block[:, -1] = X[start : start + rows], y[start : start + rows], 1
            folds -= origin
            block[rows:] = 0
            folds = folds.transpose(1, 0, 2)
            sums += folds.mT @ folds
        count, total = sums[:, -1, -1], sums[:, -1, :-1]
        shift = total / count[:, None]
        return cls(count, origin[:, :-1] + shift, sums[:, :-1, :-1] - total[:, :, None] * shift[:, None, :])

    @quiet_overflow
    def pooled(self, members: Array) -> "Moments":
        """The moments of unions of these sets, one for each 0/1 row of `members`. Nothing large is subtracted."""
        counts = members * self.size
        count = counts.sum(axis=1)
        mean = counts @ self.mean / count[:, None]
        offsets = self.mean - mean[:, None]
        within = members @ self.scatter.reshape(len(self.size), -1)
        between = (offsets.mT * counts[:, None]) @ offsets
        return Moments(count, mean, between + within.reshape(between.shape))

    def about(self, centre: Array) -> Array:
        """The sums of products about another point."""
        offset = self.mean - centre
        return self.scatter + (self.size[:, None] * offset)[:, :, None] * offset[:, None, :]


@dataclass(frozen=True)
class Problems:
    """K problems "minimize |y - Xw|^2" on prepared columns. A column that carries nothing is zero: it is not *live*."""

    count: Array  # (K,) rows
    centre: Array  # (K, p + 1) what was subtracted from [X, y]
    scale: Array  # (K, p) what the columns were multiplied by
    signs: Array  # (K, p) of each column's correlation with y; +1 where there is none
    xy: Array  # (K, p) X'y
    yy: Array  # (K,) y'y
    matrix: Array  # X'X as (K, p, p), or if `wide`, [X, y] as (1, n, p + 1)
    wide: bool
    first: int = 0  # the place of the first of these among all the problems of a cross-validation

    @classmethod
    def of_moments(cls, moments: Moments, standardize: bool, fit_intercept: bool, first: int = 0) -> Self:
        count, mean, scatter = moments
        squares = scatter.diagonal(axis1=1, axis2=2)
        centre, scale, signs = _prepare(count, mean, squares, scatter[:, -1, :-1], standardize, fit_intercept)
        products = scatter if fit_intercept else moments.about(centre)
        gram = products[:, :-1, :-1] * scale[:, :, None] * scale[:, None, :]
        return cls(count, centre, scale, signs, products[:, -1, :-1] * scale, products[:, -1, -1], gram, False, first)

    @classmethod
    @quiet_overflow
    def of_rows(cls, X: Array, y: Array, standardize: bool, fit_intercept: bool, first: int = 0) -> Self:
        if not is_wide(X):
            return cls.of_moments(Moments.of_folds(X, y, 1), standardize, fit_intercept, first)
        rows = np.column_stack([X, y])[None]
        origin = rows[:, 0].copy()  # as in `Moments.of_folds`
        rows -= origin
        shift = rows.mean(axis=1)
        rows -= shift
        count, mean = np.array([len(y)], float), origin + shift
        squares, covariances = np.einsum("kij,kij->kj", rows, rows), rows[0, :, -1] @ rows[:, :, :-1]
        centre, scale, signs = _prepare(count, mean, squares, covariances, standardize, fit_intercept)
        if not fit_intercept:
            rows += mean
        rows[:, :, :-1] *= scale
        products = rows[0, :, -1] @ rows
        return cls(count, centre, scale, signs, products[:, :-1], products[:, -1], rows, True, first)

    def directions(self, given: Array | None) -> Array:
        """(K, p) of +1 and -1, and 0 for columns that are not live.

        `given` is one direction for each column, a row of them for each problem, or None for those of the correlations.
        """
        if given is not None and given.ndim == 2:
            given = given[self.first : self.first + len(self.count)]
        return (self.signs if given is None else given) * (self.scale != 0)

    def times_gram(self, weights: Array) -> Array:
        """X'Xw for weights of shape (K, L, p)."""
        if self.wide:
            return weights @ self.matrix[:, :, :-1].mT @ self.matrix[:, :, :-1]
        return weights @ self.matrix

    def column_squares(self) -> Array:
        """(K, p) the diagonal of X'X."""
        X = self.matrix[:, :, :-1]
        return np.einsum("kij,kij->kj", X, X) if self.wide else self.matrix.diagonal(axis1=1, axis2=2)

    def rounding(self) -> Array:
        """(K,) the size below which an eigenvalue of X'X is rounding error."""
        return 64 * EPSILON * self.column_squares().sum(axis=1)

    def in_original_units(self, weights: Array) -> tuple[Array, Array]:
        """The coefficients and intercepts that the first problem's (..., p) weights stand for."""
        coef = weights * self.scale[0]
        return coef, self.centre[0, -1] - coef @ self.centre[0, :-1]


def is_wide(X: Array) -> bool:
    return X.shape[1] > max(X.shape[0], 64)


def _prepare(
    count: Array, mean: Array, squares: Array, covariances: Array, standardize: bool, fit_intercept: bool
) -> tuple[Array, Array, Array]:
    """The centre, scale and signs of `Problems`, from the sums of squares and products about the mean."""
    spread, level = np.sqrt(np.abs(squares) / count[:, None]), np.abs(mean)
    size = np.maximum(spread, level)
    if not size.max() < LARGEST_VALUE or size[size < 1 / LARGEST_VALUE].any():
        raise Refusal(f"a column's values are beyond {LARGEST_VALUE:g}, or all within its inverse of 0: rescale it")
    # A spread as small as the rounding of the mean is no spread.
    varies = spread[:, :-1] > 16 * EPSILON * level[:, :-1]
    negligible = 1e-12 * count[:, None] * spread[:, :-1] * spread[:, -1:]
    signs = np.where(varies & (covariances < -negligible), -1.0, 1.0)
    if standardize:
        scale = varies / np.where(varies, spread[:, :-1], 1.0)
    else:
        scale = (varies if fit_intercept else size[:, :-1] > 0).astype(np.float64)
    return mean if fit_intercept else np.zeros_like(mean), scale, signs
