"""Cross-validation of whole regularization paths. Centring, scaling and directions are learned inside each fold."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from regression.errors import Refusal
from regression.solvers.folds import FOLDS, assign_folds, assign_weighted_folds, number_groups
from regression.solvers.folds import splits as splits_of
from regression.solvers.least_squares import Array, Moments, Rows, StackedProblems, is_wide

GRID_SIZE = 100
STACK_CELLS = 2**20

# Takes problems and a rising grid of penalties (..., L), or None to choose the grid from the first problem.
# Gives the grid and the weights (K, ..., L, p).
PathSolver = Callable[[StackedProblems, Array | None], tuple[Array, Array]]


class TrainingSet(NamedTuple):
    X: Array
    y: Array
    groups: Rows | None = None
    weights: Array | None = None  # how many times each row counts

    def part(self, rows: Rows) -> "TrainingSet":
        X, y, groups, weights = self
        return TrainingSet(
            X[rows], y[rows], None if groups is None else groups[rows], None if weights is None else weights[rows]
        )

    def counted(self) -> "TrainingSet":
        """Without the rows of weight 0."""
        return self if self.weights is None or self.weights.all() else self.part(np.flatnonzero(self.weights))


class Fit(NamedTuple):
    coef: Array
    intercept: float


class TunedPath(NamedTuple):
    """Fits to all rows along a grid of penalties, with their cross-validated errors."""

    alphas: Array  # (..., L)
    coefs: Array  # (..., L, p), in the units of the data
    intercepts: Array  # (..., L)
    fold_errors: Array  # (folds, ..., L) mean loss in each fold
    errors: Array  # (..., L) mean loss over all held-out rows

    @property
    def best(self) -> int:
        """The place of the least error on a path with one grid. Among equals, the strongest penalty."""
        (places,) = (self.errors <= self.errors.min() * (1 + 1e-10)).nonzero()
        return int(places[-1])

    @property
    def chosen(self) -> Fit:
        best = self.best
        return Fit(self.coefs[best].copy(), float(self.intercepts[best]))

    def part(self, index: int) -> "TunedPath":
        """One of several paths that were solved together."""
        alphas, coefs, intercepts, fold_errors, errors = self
        return TunedPath(alphas[index], coefs[index], intercepts[index], fold_errors[:, index], errors[index])


def grid_below(top: float, problems: StackedProblems) -> Array:
    """glmnet's grid for penalties that reach their limit at `top`. It is shorter with fewer rows than columns."""
    share = 1e-2 if problems.count[0] < problems.xy.shape[1] else 1e-4
    # The margin keeps rounding from leaving the last fit short of the limit.
    return (top * (1 + 1e-12) if top > 0 else 1.0) * np.geomspace(share, 1, GRID_SIZE)


class Folds:
    """The problem on all rows, followed by one on each fold's training rows. Any number of methods can share them.

    The folds are those of `assign_folds`, unless `splits` gives others. A row counts as many times as its weight.
    `data` holds the rows as the folds number them: without those of weight 0, and with any that folds share repeated.
    """

    def __init__(
        self,
        X: Array,
        y: Array,
        standardize: bool = True,
        fit_intercept: bool = True,
        splits: Sequence[tuple[Rows, Rows]] | None = None,
        groups: ArrayLike | None = None,
        weights: Array | None = None,
    ) -> None:
        data = TrainingSet(X, y, None if groups is None else number_groups(groups, len(y))[1], weights).counted()
        if len(data.y) < 2:
            raise Refusal(f"cross-validation needs at least 2 rows, but n_samples={len(data.y)}")
        self._fold_of: Rows | None = None
        if splits is not None:
            if weights is not None:
                place = np.cumsum(weights > 0) - 1
                splits = [(place[train[weights[train] > 0]], place[test[weights[test] > 0]]) for train, test in splits]
            if not (splits and all(len(train) and len(test) for train, test in splits)):
                raise Refusal("cv must give at least one split, each with training rows and test rows")
        elif data.weights is None:
            self._fold_of = assign_folds(X, y, data.groups)
        else:
            rows, self._fold_of, shares = assign_weighted_folds(data.X, data.y, data.groups, data.weights)
            if len(rows) > len(data.y):
                data = data.part(rows)._replace(weights=shares)
        self.data, self._given_splits = data, splits
        self.options = standardize, fit_intercept

    def splits(self) -> Iterable[tuple[Rows, Rows]]:
        return (self._given_splits or ()) if self._fold_of is None else splits_of(self._fold_of)

    def training_sets(self) -> Iterator[TrainingSet]:
        yield self.data
        for train, _ in self.splits():
            yield self.data.part(train)

    @cached_property
    def whole(self) -> StackedProblems:
        """Problems of which the first is on all rows."""
        return self._stack[0] if self._stack else self._problem_on(self.data, place=0)

    def one_by_one(self) -> Iterator[tuple[StackedProblems, Rows, Rows]]:
        """Each fold's problem, with its training and its held-out rows."""
        for place, (train, test) in enumerate(self.splits(), start=1):
            if self._stack:
                yield self.whole.single(place), train, test
            else:
                yield self._problem_on(self.data.part(train), place), train, test

    def weights_of(self, rows: Rows) -> Array:
        return np.ones(len(rows)) if self.data.weights is None else self.data.weights[rows]

    def tune(self, solve: PathSolver, grid: Array | None = None) -> TunedPath:
        grid, weights = solve(self.whole, grid)
        coefs, intercepts = self.whole.in_original_units(weights[0])
        if self._stack:
            problems, held_out = self._stack
            squares, counts = _held_out_squares(problems, held_out, weights), held_out.size
        else:
            fold_squares, fold_sizes = [], []
            for problem, _, test in self.one_by_one():
                fold_squares.append(self._score(solve, grid, problem, test))
                fold_sizes.append(self.weights_of(test).sum())
                del problem  # or two copies of a wide table would be held while the next is made
            squares, counts = np.array(fold_squares), np.array(fold_sizes, float)
        fold_errors = (squares / counts[:, None]).reshape(-1, *grid.shape)
        return TunedPath(grid, coefs, intercepts, fold_errors, (squares.sum(axis=0) / counts.sum()).reshape(grid.shape))

    @cached_property
    def _stack(self) -> tuple[StackedProblems, Moments] | None:
        """All the problems at once, and the held-out moments, unless that would take more memory than the data."""
        X, y, _, weights = self.data
        n, p = X.shape
        if self._fold_of is None or is_wide(X) or min(FOLDS, n) * p * p > max(STACK_CELLS, n * p // 4):
            return None
        held_out = Moments.of_folds(X, y, self._fold_of, weights)
        training = held_out.pooled(_training_folds(len(held_out.size)))
        return StackedProblems.of_moments(training, *self.options), held_out

    def _problem_on(self, rows: TrainingSet, place: int) -> StackedProblems:
        return StackedProblems.of_rows(rows.X, rows.y, *self.options, first=place, weights=rows.weights)

    def _score(self, solve: PathSolver, grid: Array, problem: StackedProblems, test: Rows) -> Array:
        coefs, intercepts = problem.in_original_units(solve(problem, grid)[1].reshape(grid.size, -1))
        squares = np.zeros(grid.size)
        for rows in np.array_split(test, 1 + len(test) * grid.size // STACK_CELLS):
            squares += self.weights_of(rows) @ (self.data.X[rows] @ coefs.T + intercepts - self.data.y[rows, None]) ** 2
        return squares


@cache
def _training_folds(folds: int) -> Array:
    """The folds that each problem trains on: first all, and then all but one in turn."""
    return 1 - np.eye(folds + 1, folds, -1)


def _held_out_squares(problems: StackedProblems, held_out: Moments, weights: Array) -> Array:
    """(folds, grid points) the summed squared error of each fold's weights, from its held-out rows' moments."""
    # A residual is [X, y] times v = [-coefficients, 1], so the squared error is v' (the rows' products) v.
    folds, p = len(held_out.size), weights.shape[-1]
    by_point = weights[1:].reshape(folds, -1, p).mT
    v = np.empty((folds, p + 1, by_point.shape[-1]))
    np.multiply(by_point, -problems.scale[1:, :, None], out=v[:, :p])
    v[:, p] = 1
    return np.maximum(np.einsum("kpl,kpl->kl", held_out.about(problems.centre[1:]) @ v, v), 0)
