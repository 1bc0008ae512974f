"""Centred and scaled least-squares problems, stacked so that one NumPy call serves every fold.

With more rows than columns the data are read once, in blocks, and only their moments are kept. Wide data stay as rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import scipy  # which loads its parts on first use
from numpy.typing import NDArray

from regression.errors import Refusal
from regression.solvers._rows import centre_rows, gather

Array = NDArray[np.float64]
Rows = NDArray[np.intp]
# One direction for each column (0 where unknown), or a row of them for each problem. Or, to learn them from each
# problem's own rows, "auto" for `StackedProblems.evident_signs` and None for the signs of the correlations.
Signs = Array | Literal["auto"] | None

NO_COLUMNS = np.empty(0, np.intp)
EPSILON = np.finfo(np.float64).eps
MANY_COLUMNS = 64  # up to here, a p x p matrix costs next to nothing
BLOCK_ROWS = 512  # a power of 2
SIGNIFICANCE = 0.05  # two-sided: a weight this clear overrules a correlation
STEADYING_RIDGE = 1e-6  # on the correlation matrix, so that dependent columns share their evidence
# Squares of values beyond this, or of their inverses, would leave the range of a double.
LARGEST_VALUE = 1e100
# `_centre_scale_and_signs` refuses such values, and says why.
quiet_overflow = np.errstate(over="ignore", invalid="ignore")


class Moments(NamedTuple):
    """For each of K sets of rows of [X, y]: their number or weight, their mean, and their products about that mean."""

    size: Array  # (K,)
    mean: Array  # (K, p + 1)
    scatter: Array  # (K, p + 1, p + 1)

    @classmethod
    @quiet_overflow
    def of_folds(cls, X: Array, y: Array, fold_of: Rows | None = None, weights: Array | None = None) -> Self:
        """The moments of each fold, or without `fold_of` those of all the rows."""
        n, p = X.shape
        if fold_of is None:
            k, fold_of = 1, np.broadcast_to(np.intp(0), n)
        else:
            k = int(fold_of.max()) + 1
        # Measuring from each fold's first row avoids cancellation, and makes a constant column exactly zero.
        origins, counts = np.zeros((k, p + 1)), np.zeros(k, np.intp)
        # With a row as r = [x, y, 1], the sum of r r' holds all the moments:   | products  total |
        #                                                                     | total     count |
        length = min(2 ** (n // k + 1).bit_length(), BLOCK_ROWS)
        blocks, sums = np.zeros((k, length, p + 2)), np.zeros((k, p + 2, p + 2))
        row, full = gather(X, y, weights, fold_of, 0, origins, counts, blocks)
        while full >= 0:
            block = blocks[full]
            sums[full] += block.T @ block
            row, full = gather(X, y, weights, fold_of, row, origins, counts, blocks)
        if n >= length:  # a block may still hold rows from when it was last full
            blocks[np.arange(length) >= counts[:, None] % length] = 0
        sums += blocks.mT @ blocks
        return cls._of_sums(origins, sums)

    @classmethod
    @quiet_overflow
    def of_sparse(cls, X: Any, y: Array, weights: Array | None) -> Self:
        """The moments of all the rows of a CSR matrix."""
        n, p = X.shape
        X = scipy.sparse.csr_array(X, copy=True)
        X.sum_duplicates()
        # Only a full column is measured from its first cell. Any other holds a zero, which serves as well.
        origin = X[:1].toarray()[0] * (np.bincount(X.indices, minlength=p) == n)
        X.data -= origin[X.indices]
        rest = np.column_stack([y - y[0], np.ones(n)])
        if weights is not None:
            X.data *= np.sqrt(weights).repeat(np.diff(X.indptr))
            rest *= np.sqrt(weights)[:, None]
        cross = X.T @ rest
        sums = np.block([[(X.T @ X).toarray(order="C"), cross], [cross.T, rest.T @ rest]])
        return cls._of_sums(np.append(origin, y[0])[None], sums[None])

    @classmethod
    def _of_sums(cls, origins: Array, sums: Array) -> Self:
        """From the sums of r r' over the rows r = [x, y, 1], where [x, y] is measured from `origins`."""
        # mean = origin + total / n, and scatter = products - total total' / n
        count, total = sums[:, -1, -1], sums[:, -1, :-1]
        shift = total / count[:, None]
        return cls(count, origins + shift, sums[:, :-1, :-1] - total[:, :, None] * shift[:, None, :])

    @quiet_overflow
    def pooled(self, members: Array) -> "Moments":
        """The moments of unions of these sets, one for each 0/1 row of `members`. Nothing large is subtracted."""
        # scatter = sum_k scatter_k + sum_k n_k (mean_k - mean) (mean_k - mean)'
        counts = members * self.size
        count = counts.sum(axis=1)
        mean = counts @ self.mean / count[:, None]
        offsets = self.mean - mean[:, None]
        within = members @ self.scatter.reshape(len(self.size), -1)
        between = (offsets.mT * counts[:, None]) @ offsets
        return Moments(count, mean, between + within.reshape(between.shape))

    def about(self, centre: Array) -> Array:
        """The sums of products about another point: scatter + n (mean - centre) (mean - centre)'."""
        offset = self.mean - centre
        return self.scatter + (self.size[:, None] * offset)[:, :, None] * offset[:, None, :]


@dataclass(frozen=True)
class StackedProblems:
    """K problems "minimize |y - Xw|^2" on prepared columns. A column that carries nothing is zero: it is not *live*."""

    count: Array  # (K,) rows, or their total weight
    centre: Array  # (K, p + 1) what was subtracted from [X, y]
    scale: Array  # (K, p) what the columns were multiplied by
    signs: Array  # (K, p) of each column's correlation with y; +1 where there is none
    xy: Array  # (K, p) X'y
    yy: Array  # (K,) y'y
    column_squares: Array  # (K, p) the diagonal of X'X
    matrix: Array  # X'X as (K, p, p), or if `wide`, [X, y] as (1, n, p + 1)
    wide: bool  # whether the rows are kept
    centred: bool  # whether an intercept is fitted
    first: int = 0  # the place of the first of these among all the problems of a cross-validation
    inherited_rounding: Array | float = 0.0  # of the problems that these were computed from

    @classmethod
    def of_moments(cls, moments: Moments, standardize: bool, fit_intercept: bool, first: int = 0) -> Self:
        count, mean, scatter = moments
        squares = scatter.diagonal(axis1=1, axis2=2)
        centre, scale, signs = _centre_scale_and_signs(
            count, mean, squares, scatter[:, -1, :-1], standardize, fit_intercept
        )
        products = scatter if fit_intercept else moments.about(centre)
        # Scaling column j by s_j turns X'X into s_i s_j (X'X)_ij, and X'y into s_j (X'y)_j.
        gram = products[:, :-1, :-1] * scale[:, :, None] * scale[:, None, :]
        xy, yy, squares = products[:, -1, :-1] * scale, products[:, -1, -1], gram.diagonal(axis1=1, axis2=2).copy()
        return cls(count, centre, scale, signs, xy, yy, squares, gram, wide=False, centred=fit_intercept, first=first)

    @classmethod
    @quiet_overflow
    def of_rows(
        cls,
        X: Array,
        y: Array,
        standardize: bool,
        fit_intercept: bool,
        first: int = 0,
        weights: Array | None = None,
        needs_gram: bool = True,
    ) -> Self:
        """A row counts as many times as its weight, which must be above 0. A tall X may be a CSR matrix.

        Without `needs_gram`, a tall table with many columns also stays as rows, which spares X'X.
        """
        if not isinstance(X, np.ndarray):
            return cls.of_moments(Moments.of_sparse(X, y, weights), standardize, fit_intercept, first)
        if X.shape[1] <= MANY_COLUMNS or (needs_gram and not is_wide(X)):
            return cls.of_moments(Moments.of_folds(X, y, None, weights), standardize, fit_intercept, first)
        weights = np.ones(len(y)) if weights is None else weights
        count = weights.sum(keepdims=True)
        rows, mean, squares, products = (each[None] for each in centre_rows(X, y, weights))
        centre, scale, signs = _centre_scale_and_signs(
            count, mean, squares, products[:, :-1], standardize, fit_intercept
        )
        if not fit_intercept:  # as in `Moments.about`
            rows += np.sqrt(weights)[:, None] * mean
            squares, products = squares + count * mean**2, products + count * mean * mean[:, -1:]
        rows *= np.append(scale, 1)
        xy, yy, squares = products[:, :-1] * scale, products[:, -1], squares[:, :-1] * scale * scale
        return cls(count, centre, scale, signs, xy, yy, squares, rows, wide=True, centred=fit_intercept, first=first)

    def single(self, k: int) -> Self:
        """The kth problem alone."""
        if len(self.count) == 1:
            return self
        stacked = ("count", "centre", "scale", "signs", "xy", "yy", "column_squares", "matrix")
        return replace(self, first=self.first + k, **{name: getattr(self, name)[k : k + 1] for name in stacked})

    def directions(self, given: Signs) -> Array:
        """(K, p) of +1 and -1, and 0 for columns that are not live or whose direction is unknown."""
        return self.all_directions(given) * (self.scale != 0)

    def all_directions(self, given: Signs) -> Array:
        """(K, p) the directions, also of columns that are not live. Fixed directions come as one row."""
        if given is None:
            return self.signs
        if isinstance(given, str):
            return self.evident_signs
        return given[self.first : self.first + len(self.count)] if given.ndim == 2 else given[None]

    @cached_property
    def evident_signs(self) -> Array:
        """(K, p) the sign of each least-squares weight that a t test finds significant, and elsewhere `signs`."""
        if self.wide:
            return self.signs
        squares = self.column_squares
        dead = squares == 0
        # The residuals' degrees of freedom: the rows, less the intercept and the live columns.
        freedom = (self.count - (1 + squares.shape[1]) + dead.sum(axis=1)).tolist()
        if max(freedom) < 1:
            return self.signs
        # b = H X'y and var(b) = s^2 H X'X H = s^2 (H - H R H), where H = (X'X + R)^-1 for a slight diagonal ridge R.
        steadied, ridge = self.matrix.copy(), STEADYING_RIDGE * squares + dead
        diagonals = np.einsum("kii->ki", steadied)  # a view
        diagonals += ridge
        inverse = _positive_inverses(steadied)
        weights = np.vecdot(inverse, self.xy[:, None])
        # b_j is significant if b_j^2 > t^2 var(b_j), with s^2 = (y'y - b'X'y) / freedom.
        residual_squares = self.yy - np.vecdot(weights, self.xy)
        bars = residual_squares * _critical_shares(tuple(freedom))
        variances = inverse.diagonal(axis1=1, axis2=2) - np.vecdot(inverse * ridge[:, None], inverse)
        significant = weights * weights > bars[:, None] * np.maximum(variances, 0)
        return np.where(significant, np.sign(weights), self.signs)

    def times_gram(self, weights: Array) -> Array:
        """X'Xw for weights of shape (K, L, p)."""
        if self.wide:
            return weights @ self.matrix[:, :, :-1].mT @ self.matrix[:, :, :-1]
        return weights @ self.matrix

    @cached_property
    def rounding(self) -> Array:
        """(K,) the size below which an eigenvalue of X'X is rounding error."""
        return np.maximum(64 * EPSILON * self.column_squares.sum(axis=1), self.inherited_rounding)

    def in_original_units(self, weights: Array) -> tuple[Array, Array]:
        """The coefficients and intercepts that the first problem's (..., p) weights stand for."""
        # y - centre_y = sum_j w_j scale_j (x_j - centre_j)
        coef = weights * self.scale[0]
        return coef, self.centre[0, -1] - coef @ self.centre[0, :-1]


def is_wide(X: Array) -> bool:
    return X.shape[1] > max(X.shape[0], MANY_COLUMNS)


def _positive_inverses(matrices: Array) -> Array:
    """Of a stack of positive definite matrices. For large ones, Cholesky's method takes a third of the time."""
    if matrices.shape[-1] <= MANY_COLUMNS:
        return np.asarray(np.linalg.inv(matrices), np.float64)
    inverses = np.empty_like(matrices)
    for matrix, inverse in zip(matrices, inverses, strict=True):
        factor, is_indefinite = scipy.linalg.lapack.dpotrf(matrix.T, lower=True)
        if is_indefinite:  # by rounding
            inverse[:] = np.linalg.inv(matrix)
        else:
            lower = scipy.linalg.lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
            np.add(lower, lower.T, out=inverse)
            np.fill_diagonal(inverse, lower.diagonal())
    return inverses


@lru_cache(maxsize=1024)
def _critical_shares(freedoms: tuple[float, ...]) -> Array:
    """t^2 / freedom, for the t that is significant. NaN without freedom, so that nothing exceeds it."""
    freedom = np.array([each if each >= 1 else np.nan for each in freedoms])
    return scipy.special.stdtrit(freedom, SIGNIFICANCE / 2) ** 2 / freedom


def _centre_scale_and_signs(
    count: Array, mean: Array, squares: Array, covariances: Array, standardize: bool, fit_intercept: bool
) -> tuple[Array, Array, Array]:
    """The centre, scale and signs of `StackedProblems`, from the sums of squares and products about the mean."""
    spread, level = np.sqrt(np.abs(squares) / count[:, None]), np.abs(mean)
    size = np.maximum(spread, level)
    if not size.max() < LARGEST_VALUE or size[size < 1 / LARGEST_VALUE].any():
        raise Refusal(f"a column's values are beyond {LARGEST_VALUE:g}, or all within its inverse of 0: rescale it")
    # A spread as small as the rounding of the mean is no spread.
    varies = spread[:, :-1] > 16 * EPSILON * level[:, :-1]
    # A correlation, covariance / (n spread_x spread_y), within 1e-12 of zero has no sign.
    negligible = 1e-12 * count[:, None] * spread[:, :-1] * spread[:, -1:]
    signs = np.where(varies & (covariances < -negligible), -1.0, 1.0)
    if standardize:
        scale = varies / np.where(varies, spread[:, :-1], 1.0)
    elif fit_intercept:
        scale = varies.astype(np.float64)
    else:  # a constant column can stand in for the intercept
        scale = (size[:, :-1] > 0).astype(np.float64)
    centre = mean if fit_intercept else np.zeros_like(mean)
    return centre, scale, signs
