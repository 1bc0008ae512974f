"""Least squares with one ridge penalty for each group of columns, for many penalties at once.

Rows are kept only as the triangle R of [1, X, y] = QR. A fit's squared error on them is |R [b0, b, -1]|^2, and a
penalty is a few more rows. A normal prior of standard deviation omega, with noise sigma, is the penalty
(sigma / omega)^2, so the Bayesian model shares all of this.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgeqrf

from regression.errors import Refusal
from regression.solvers.least_squares import EPSILON, LARGEST_VALUE, Array, Rows
from regression.two_group._triangles import DEPENDENT, Triangle, back_substitute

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
        self.group_of = np.arange(groups).repeat(self.sizes)  # of each weight
        # A group's weights lie in the span of its rows, which is the smaller space if the group is wide.
        self.bases = [np.linalg.qr(X[:, each].T)[0] if len(each) > self.n else None for each in self.columns]
        self.parts = [self.triangle(X, y)] if folds is None else [self.triangle(X[rows], y[rows]) for rows in folds]
        self.whole = _joined(self.parts)
        self.scale_ranges = self._scale_ranges(X)

    def rows(self, X: Array, y: Array | float = 0.0) -> Array:
        """[1, X, y], measured from the first training row so that constant columns are exactly zero."""
        if not max(X.max(), -X.min(), np.abs(y).max()) < LARGEST_VALUE:
            raise Refusal(f"the data have values beyond {LARGEST_VALUE:g}: rescale them")
        rows, first = np.empty((len(X), len(self.group_of) + 2), order="F"), 1
        rows[:, 0], rows[:, -1] = 1, y - self.level
        for each, basis, size in zip(self.columns, self.bases, self.sizes.tolist(), strict=True):
            block = X[:, each] - self.origin[each]
            rows[:, first : first + size] = block if basis is None else block @ basis
            first += size
        return rows

    def triangle(self, X: Array, y: Array) -> Array:
        step = max(STACK_CELLS // 8 // X.shape[1], 4 * (len(self.group_of) + 2))
        R = triangle_of(self.rows(X[:step], y[:step]))
        for start in range(step, len(y), step):
            R = _joined([R, self.rows(X[start : start + step], y[start : start + step])])
        return R

    @cached_property
    def _zero_row(self) -> Array:
        """The case whose inputs and response are all 0: its error is the intercept."""
        return self.rows(np.zeros((1, len(self.origin))))

    def _scale_ranges(self, X: Array) -> Array:
        """For each group, its columns' least and greatest sums of squares: the penalties that halve a lone weight."""
        centred = self.whole[1:, 1:-1]
        of_weights = np.vecdot(centred.T, centred.T)
        rounding = np.maximum(self.n * (16 * EPSILON * self.origin) ** 2, 1 / LARGEST_VALUE**2)
        ranges = []
        for group, (columns, basis) in enumerate(zip(self.columns, self.bases, strict=True)):
            squares = of_weights[self.group_of == group] if basis is None else self.n * X[:, columns].var(axis=0)
            varying = squares[squares > rounding[columns]].tolist() or [1.0]
            ranges.append((min(varying), max(varying)))
        return np.array(ranges)

    def factors(self, penalties: Array, R: Array) -> Iterator[Array]:
        """In batches, the triangles of the rows of R together with each (K, groups) row of penalties."""
        triangle, size = Triangle(R), R.shape[1]
        for start in range(0, len(penalties), step := max(STACK_CELLS // size**2, 1)):
            batch = penalties[start : start + step]
            roots = np.zeros((len(batch), size))
            roots[:, 1:-1] = np.sqrt(batch)[:, self.group_of]
            yield triangle.penalized(roots)

    def fit(self, penalties: Array, intercept_penalties: Array | float = 0.0) -> Fits:
        count = len(penalties)
        fits = Fits(np.empty((count, len(self.group_of) + 1)), np.empty(count), np.empty(count))
        pulls = np.sqrt(np.broadcast_to(intercept_penalties, count))
        for pull in set(pulls.tolist()):
            R = _joined([pull * self._zero_row, self.whole]) if pull else self.whole
            places = np.flatnonzero(pulls == pull)
            for T in self.factors(penalties[places], R):
                batch, places = places[: len(T)], places[len(T) :]
                pivots = np.abs(T.diagonal(axis1=1, axis2=2))
                fits.weights[batch], fits.objective[batch] = solve(T), pivots[:, -1] ** 2
                with np.errstate(divide="ignore"):
                    fits.log_determinant[batch] = 2 * np.log(pivots[:, :-1]).sum(axis=1)
        return fits

    @cached_property
    def _training_parts(self) -> list[Array]:
        return [_joined(self.parts[:fold] + self.parts[fold + 1 :]) for fold in range(len(self.parts))]

    def cv_errors(self, penalties: Array) -> Array:
        """The mean squared error over all rows, each predicted without its fold."""
        total = np.zeros(len(penalties))
        for held_out, training in zip(self.parts, self._training_parts, strict=True):
            total += np.concatenate([squared_errors(held_out, solve(T)) for T in self.factors(penalties, training)])
        return total / self.n

    def log_evidence(self, penalties: Array, intercept_penalties: Array, sigmas: Array) -> Array:
        """The log marginal likelihood of the Bayesian model that these penalties stand for."""
        fits = self.fit(penalties, intercept_penalties)
        volume = fits.log_determinant - np.log(penalties) @ self.sizes - np.log(intercept_penalties)
        return -0.5 * (self.n * np.log(2 * np.pi * sigmas**2) + fits.objective / sigmas**2 + volume)

    def in_original_units(self, weights: Array) -> tuple[Array, float]:
        """The coefficients and the intercept of one fit."""
        coef = np.zeros(len(self.origin))
        for group, (each, basis) in enumerate(zip(self.columns, self.bases, strict=True)):
            part = weights[1:][self.group_of == group]
            coef[each] = part if basis is None else basis @ part
        return coef, float(weights[0] + self.level - self.origin @ coef)


def solve(T: Array) -> Array:
    """The weights that each of a stack of triangles stands for. Of many equally good ones, the smallest."""
    weights = back_substitute(T)
    if (singular := np.isnan(weights[:, 0])).any():
        T = T[singular]
        slopes = np.linalg.pinv(T[:, 1:-1, 1:-1], rtol=DEPENDENT) @ T[:, 1:-1, -1:]
        intercepts = (T[:, :1, -1] - (T[:, :1, 1:-1] @ slopes)[:, 0]) / T[:, :1, 0]
        weights[singular] = np.hstack([intercepts, slopes[:, :, 0]])
    return weights


def squared_errors(R: Array, weights: Array) -> Array:
    """Each fit's summed squared error on the rows that R stands for."""
    return ((weights @ R[:, :-1].T - R[:, -1]) ** 2).sum(axis=1)


def triangle_of(rows: Array) -> Array:
    """The R of their QR decomposition."""
    size = rows.shape[1]
    upper = dgeqrf(rows, lwork=32 * size)[0][:size]
    return upper * (np.arange(len(upper))[:, None] <= np.arange(size))


def _joined(blocks: list[Array]) -> Array:
    """The triangle of all these rows. One block alone must be a triangle already."""
    return triangle_of(np.concatenate(blocks)) if len(blocks) > 1 else blocks[0]
