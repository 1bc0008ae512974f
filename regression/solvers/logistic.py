"""Logistic STEW along a path of penalties, by Newton's method or with many columns by L-BFGS.

Write the weights as g u + d, where u holds the k known directions and d is orthogonal to u. Then g is the mean of the
directed weights, and the penalty is max(k, 1) |d|^2. The best d lies in the span of the rows, so an orthonormal basis
of that span makes the penalty diagonal, and leaves a wide table no more columns than it has rows. The basis is that of
the principal components, in which the loss too is nearly diagonal. Finding it takes longer than one fit to a tall table
with many columns, so such a fit keeps a coordinate of d for each column.

A `StackedProblems` of the 0/1 outcomes gives the centres, the scales, the directions and that basis.
"""

from typing import NamedTuple

import numpy as np

from regression.choice_fit import FIT_TOLERANCE, FOLD_TOLERANCE, MAX_MAGNITUDE, MAX_PREDICTORS
from regression.errors import Refusal, warn_unconverged
from regression.solvers.kernels import kernel
from regression.solvers.least_squares import MANY_COLUMNS, NO_COLUMNS, Array, Rows, Signs, StackedProblems, is_wide
from regression.solvers.tuning import GRID_SIZE, STACK_CELLS, Folds, TrainingSet, TunedPath

COMMON_RIDGE = 1.0
VANISHING_RIDGE = 1e-13  # of a column's squares, so that separable rows and dependent columns have one finite answer
# The default grid starts at this ridge on a standardized weight: a normal prior with a standard deviation of 1.4.
# On separable rows cross-validation takes the weakest penalty that it is offered.
LEAST_RIDGE = 0.25
FIRM_RIDGE = 1e-6  # of a column's squares. With this much, no direction is too flat for L-BFGS to see
QUASI_NEWTON_COLUMNS = 24  # from about here on, it is the quicker


class _Design(NamedTuple):
    """The coordinates that Newton's method works in: the intercept, unpenalized columns, g, and then d."""

    Z: Array  # (n, m) the rows in them
    to_coef: Array  # (m, p) from them to the coefficients of the columns as given
    to_intercept: Array  # (m,)
    penalty: Array  # (m,) the multiple of alpha on each square
    ridge: Array  # (m,) and what is added whatever alpha is
    grid_ends: tuple[float, float]
    firm: bool  # whether the penalties leave no direction nearly flat


class LogisticPenalty(NamedTuple):
    directions: Signs
    unpenalized: Rows = NO_COLUMNS
    common_ridge: float = COMMON_RIDGE

    def path(self, data: TrainingSet, problems: StackedProblems, alphas: Array | None) -> tuple[Array, Array, Array]:
        """The rising alphas (L,), with the coefficients (L, p) and intercepts (L,) of the first problem at each."""
        design = self._design(data.X, problems.single(0), alphas)
        if alphas is None:
            alphas = np.geomspace(*design.grid_ends, GRID_SIZE)
        fits = _solve(design, data, np.arange(len(data.y)), alphas, FIT_TOLERANCE)
        return alphas, fits @ design.to_coef, fits @ design.to_intercept

    def tune(self, folds: Folds, alphas: Array | None) -> TunedPath:
        """With the held-out log-losses. They are NaN in a fold that trains on one class, and so has no say."""
        data = folds.data
        alphas, coefs, intercepts = self.path(data, folds.whole, alphas)
        weights = folds.weights_of(np.arange(len(data.y)))
        losses, sizes = [], []
        for problem, train, test in folds.one_by_one():
            sizes.append(weights[test].sum())
            if np.ptp(data.y[train]) == 0:
                losses.append(np.full(len(alphas), np.nan))
                continue
            design = self._design(data.X, problem, alphas)
            fits = _solve(design, data, train, alphas, FOLD_TOLERANCE)
            losses.append(kernel.BinaryLikelihood(design.Z, data.y, weights, test).losses(fits))
        table, counts = np.array(losses), np.array(sizes)
        scored = ~np.isnan(table[:, 0])
        errors = table[scored].sum(axis=0) / (counts[scored].sum() or 1)
        return TunedPath(alphas, coefs, intercepts, table / counts[:, None], errors)

    def _design(self, X: Array, problem: StackedProblems, alphas: Array | None) -> _Design:
        penalized = problem.scale[0] != 0
        free = self.unpenalized[penalized[self.unpenalized]]
        penalized[free] = False
        u = problem.directions(self.directions)[0] * penalized
        known, start = int(np.count_nonzero(u)), int(problem.centred)
        squares = problem.column_squares[0, penalized]
        variance = squares.mean() / problem.count[0] if len(squares) else 1.0
        multiple = max(known, 1)
        least_alpha = LEAST_RIDGE * variance / multiple if alphas is None else float(alphas[0])
        firm = not len(free) and least_alpha >= FIRM_RIDGE * squares.max(initial=0) / multiple
        by_column = firm and alphas is not None and len(alphas) == 1 and MANY_COLUMNS < len(u) <= len(X)
        if by_column:
            values, basis = np.empty(0), _projection(u, penalized)  # only a grid needs the eigenvalues
        else:
            values, basis = _span_of_differences(problem, u, penalized)
        first_difference = start + len(free) + bool(known)
        # With no coordinate at all, one that is all zeros stands in.
        to_weights = np.zeros((max(first_difference + len(basis), 1), len(u)))
        to_weights[start + np.arange(len(free)), free] = 1
        to_weights[first_difference : first_difference + len(basis)] = basis
        penalty, ridge = np.zeros((2, len(to_weights)))
        penalty[first_difference:] = multiple
        if known:
            to_weights[first_difference - 1], ridge[first_difference - 1] = u, self.common_ridge
        to_coef, centre = to_weights * problem.scale[0], problem.centre[0, :-1]
        Z = np.empty((len(X), len(to_coef)))
        multiplied = first_difference if by_column else len(to_coef)
        for row in range(0, len(X), step := 1 + STACK_CELLS // 16 // len(u)):
            centred, out = X[row : row + step] - centre, Z[row : row + step]
            np.matmul(centred, to_coef[:multiplied].T, out=out[:, :multiplied])
            if by_column:  # d's coordinates need no product: they are the scaled row, less its part along u
                np.multiply(centred, problem.scale[0], out=out[:, first_difference:])
                if known:
                    out[:, first_difference:] -= np.outer(out[:, first_difference - 1], u / known)
        to_intercept = -to_coef @ centre
        Z[:, :start] = to_intercept[:start] = 1
        # The loss curves by at most value / 4 along a component, so at the grid's end under 0.01% of each is left.
        grid_ends = LEAST_RIDGE * variance / multiple, 1e4 * max(values.max(initial=0) / 8, variance) / multiple
        return _Design(Z, to_coef, to_intercept, penalty, ridge, grid_ends, firm)


def check_size(X: Array) -> None:
    if min(X.shape) > MAX_PREDICTORS:
        raise Refusal(
            f"a logistic fit takes at most {MAX_PREDICTORS:,} columns or else at most as many rows,"
            f" not {X.shape[0]:,} rows by {X.shape[1]:,} columns"
        )


def _projection(u: Array, penalized: Array) -> Array:
    """(p, p) onto the penalized weights that are orthogonal to u."""
    projection = np.outer(u, -u / (np.count_nonzero(u) or 1))
    projection[np.diag_indices(len(u))] += penalized
    return projection


def _span_of_differences(problem: StackedProblems, u: Array, penalized: Array) -> tuple[Array, Array]:
    """The eigenvalues (r,) above zero and eigenvectors (r, p) of X'X, on the penalized weights orthogonal to u."""
    if is_wide(problem.matrix[0, :, : len(u)]):
        unit = u / np.sqrt(np.count_nonzero(u) or 1)
        X = problem.matrix[0, :, :-1] * penalized
        X -= np.outer(X @ unit, unit)
        values, vectors = np.linalg.eigh(X @ X.T)
        kept = values > problem.rounding[0]
        return values[kept], (vectors[:, kept] / np.sqrt(values[kept])).T @ X
    projection = _projection(u, penalized)
    values, vectors = np.linalg.eigh(problem.times_gram(projection[None])[0] @ projection)
    kept = values > problem.rounding[0]
    return values[kept], vectors[:, kept].T @ projection


def _solve(design: _Design, data: TrainingSet, rows: Rows, alphas: Array, tolerance: float) -> Array:
    """(L, m) the fit to these rows at each of the rising alphas."""
    Z, m = design.Z, len(design.ridge)
    unit = 1.0 if data.weights is None else data.weights[rows].mean()  # the solver expects weights of about 1
    weights = np.ones(len(Z)) if data.weights is None else data.weights / unit
    counted = np.zeros(len(Z))
    counted[rows] = weights[rows]
    squares = np.einsum("i,ij,ij->j", counted, Z, Z)
    squares[squares == 0] = 1
    # The reach of a normal column. Unlike the largest cell, it counts weights.
    reach = 4 * np.sqrt(squares / counted.sum())
    method = kernel.QuasiNewton if design.firm and m >= QUASI_NEWTON_COLUMNS else kernel.Newton
    solver = method(
        kernel.BinaryLikelihood(Z, data.y, weights, rows),
        np.diag(design.penalty),
        design.ridge / unit + VANISHING_RIDGE * squares,
        reach,
        np.zeros(m),
        -1,
        False,
        tolerance,
    )
    negated, place = np.unique(-np.minimum(alphas, MAX_MAGNITUDE), return_inverse=True)
    fits, converged = solver.path(-negated / unit, np.zeros(m))
    if not converged:
        warn_unconverged("the logistic fit did not converge: try a larger alpha")
    return fits[place]
