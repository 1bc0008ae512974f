"""Least squares with one ridge penalty for each group of columns, for many penalties at once.

Rows are kept only as the triangle R of [1, X, y] = QR. A fit's squared error on them is |R [b0, b, -1]|^2, and a
penalty is a few more rows. A normal prior of standard deviation omega, with noise sigma, is the penalty
(sigma / omega)^2, so the Bayesian model shares all of this.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from regression.errors import Refusal
from regression.solvers.least_squares import EPSILON, LARGEST_VALUE, Array, Rows

MAX_COLUMNS = 2000
STACK_CELLS = 2**20


class Fits(NamedTuple):
    weights: Array  # (K, 1 + d): the intercept, then the weights, in the coordinates of `GroupedRidge.rows`
    objective: Array  # (K,) squared error plus penalty
    log_determinant: Array  # (K,) of X'X plus the penalty


class GroupedRidge:
    """Training rows, where `member` gives each column's group, counted from 0, and `folds` each fold's rows."""

    def __init__(self, X: Array, y: Array, member: Rows, groups: int, folds: Sequence[Rows] | None = None) -> None:
        self.n, self.origin, self.level = len(y), X[0].copy(), y[0]
        self.columns = [np.flatnonzero(member == group) for group in range(groups)]
        self.sizes = np.array([min(len(columns), self.n) for columns in self.columns])
        if self.sizes.sum() > MAX_COLUMNS:
            raise Refusal(f"the limit is {MAX_COLUMNS} columns, where a group counts for at most its number of rows")
        # A group's weights lie in the span of its rows, which is the smaller space if the group is wide.
        self.bases = [np.linalg.qr(X[:, each].T)[0] if len(each) > self.n else None for each in self.columns]
        self.parts = [self.triangle(X, y)] if folds is None else [self.triangle(X[rows], y[rows]) for rows in folds]
        self.scale_ranges = np.array([self._scale_range(X, group) for group in range(groups)])

    def rows(self, X: Array, y: Array | float = 0.0) -> Array:
        """[1, X, y], measured from the first training row so that constant columns are exactly zero."""
        if not max(X.max(), -X.min(), np.abs(y).max()) < LARGEST_VALUE:
            raise Refusal(f"the data have values beyond {LARGEST_VALUE:g}: rescale them")
        blocks = [X[:, each] - self.origin[each] for each in self.columns]
        blocks = [block if basis is None else block @ basis for block, basis in zip(blocks, self.bases, strict=True)]
        return np.column_stack([np.ones(len(X)), *blocks, np.broadcast_to(y - self.level, len(X))])

    def triangle(self, X: Array, y: Array) -> Array:
        R = np.empty((0, self.sizes.sum() + 2))
        step = max(STACK_CELLS // 8 // X.shape[1], 4 * R.shape[1])
        for start in range(0, len(y), step):
            R = _joined([R, self.rows(X[start : start + step], y[start : start + step])])
        return R

    @cached_property
    def whole(self) -> Array:
        return _joined(self.parts)

    @cached_property
    def _zero_row(self) -> Array:
        """The case whose inputs and response are all 0: its error is the intercept."""
        return self.rows(np.zeros((1, len(self.origin))))

    def _scale_range(self, X: Array, group: int) -> tuple[float, float]:
        """The least and greatest of a group's columns' sums of squares: the penalties that halve a lone weight."""
        columns = self.columns[group]
        if self.bases[group] is None:
            first = 1 + self.sizes[:group].sum()
            squares = (self.whole[1:, first : first + len(columns)] ** 2).sum(axis=0)
        else:
            squares = self.n * X[:, columns].var(axis=0)
        rounding = self.n * (16 * EPSILON * self.origin[columns]) ** 2
        squares = squares[squares > np.maximum(rounding, 1 / LARGEST_VALUE**2)]
        return (squares.min(), squares.max()) if len(squares) else (1.0, 1.0)

    def by_group(self, values: Array) -> Array:
        return np.bincount(np.repeat(np.arange(len(self.sizes)), self.sizes), values, len(self.sizes)).astype(
            np.float64
        )

    def factors(
        self, penalties: Array, intercept_penalties: Array | float = 0.0, R: Array | None = None
    ) -> Iterator[Array]:
        """In batches, the triangles of the rows together with each (K, groups) row of penalties."""
        R = self.whole if R is None else R
        size = R.shape[1]
        pulls = np.sqrt(np.broadcast_to(intercept_penalties, len(penalties)))
        step, inner = max(STACK_CELLS // size**2, 1), np.arange(1, size - 1)
        for start in range(0, len(penalties), step):
            roots = np.sqrt(penalties[start : start + step])
            stack = np.zeros((len(roots), size + len(R), size))
            stack[:, 0], stack[:, size:] = pulls[start : start + step, None] * self._zero_row, R
            stack[:, inner, inner] = np.repeat(roots, self.sizes, axis=1)
            yield triangles(stack)

    def fit(self, penalties: Array, intercept_penalties: Array | float = 0.0, R: Array | None = None) -> Fits:
        batches = [solve(T) for T in self.factors(penalties, intercept_penalties, R)]
        return Fits(*map(np.concatenate, zip(*batches, strict=True)))

    def cv_errors(self, penalties: Array) -> Array:
        """The mean squared error over all rows, each predicted without its fold."""
        total = np.zeros(len(penalties))
        for fold, held_out in enumerate(self.parts):
            training = _joined(self.parts[:fold] + self.parts[fold + 1 :])
            total += squared_errors(held_out, self.fit(penalties, R=training).weights)
        return total / self.n

    def log_evidence(self, penalties: Array, intercept_penalties: Array, sigmas: Array) -> Array:
        """The log marginal likelihood of the Bayesian model that these penalties stand for."""
        fits = self.fit(penalties, intercept_penalties)
        volume = fits.log_determinant - np.log(penalties) @ self.sizes - np.log(intercept_penalties)
        return -0.5 * (self.n * np.log(2 * np.pi * sigmas**2) + fits.objective / sigmas**2 + volume)

    def in_original_units(self, weights: Array) -> tuple[Array, float]:
        """The coefficients and the intercept of one fit."""
        coef = np.zeros(len(self.origin))
        for each, basis, part in zip(
            self.columns, self.bases, np.split(weights[1:], np.cumsum(self.sizes)), strict=False
        ):
            coef[each] = part if basis is None else basis @ part
        return coef, float(weights[0] + self.level - self.origin @ coef)


def solve(T: Array) -> Fits:
    """The fits that a stack of triangles stands for. Of many equally good ones, that with the smallest weights."""
    A, target = T[:, 1:-1, 1:-1], T[:, 1:-1, -1:]
    pivots = np.abs(T.diagonal(axis1=1, axis2=2))
    singular = (pivots[:, 1:-1] <= 1e-11 * np.abs(A).max(axis=1)).any(axis=1)
    slopes = np.empty_like(target)
    slopes[~singular] = np.linalg.solve(A[~singular], target[~singular])
    if singular.any():
        slopes[singular] = np.linalg.pinv(A[singular], rtol=1e-11) @ target[singular]
    intercepts = (T[:, :1, -1] - (T[:, :1, 1:-1] @ slopes)[:, 0]) / T[:, :1, 0]
    with np.errstate(divide="ignore"):
        return Fits(
            np.hstack([intercepts, slopes[:, :, 0]]), pivots[:, -1] ** 2, 2 * np.log(pivots[:, :-1]).sum(axis=1)
        )


def squared_errors(R: Array, weights: Array) -> Array:
    """Each fit's summed squared error on the rows that R stands for."""
    return ((weights @ R[:, :-1].T - R[:, -1]) ** 2).sum(axis=1)


def _joined(blocks: list[Array]) -> Array:
    return triangles(np.vstack(blocks))


def triangles(rows: Array) -> Array:
    return np.asarray(np.linalg.qr(rows, mode="r"))
