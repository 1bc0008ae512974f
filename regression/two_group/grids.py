"""Errors and marginal likelihoods over grids of settings, where the first `p1` columns of X are the first group.

Nothing is centred or scaled.
"""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_X_y

from regression.errors import Refusal
from regression.inputs.labels import check_row_labels, column_names
from regression.solvers.least_squares import Array
from regression.two_group.grouped_ridge import GroupedRidge, squared_errors

FOLDS = 10
MAX_GRID_POINTS = 100_000
EXTREME = 1e50


def ridge_cv_errors(X: ArrayLike, y: ArrayLike, p1: int, lambdas: ArrayLike) -> Array:
    """Cross-validate ridge regression at every pair of penalties, in ten folds of consecutive rows.

    The intercept is not penalized, and nothing is centred or scaled.

    Args:
        X: The training inputs, of shape (cases, inputs).
        y: The response of each training case.
        p1: How many inputs, from the first, are the first group. The rest are the second.
        lambdas: The ridge penalties to try for each group.

    Returns:
        The held-out mean squared errors, indexed by `[lambda1, lambda2]`.

    Examples:
        >>> from regression.two_group.cases import stand_ins
        >>> X, y, p1, X_test, y_test = stand_ins(seed=0)["stand-in-1"]
        >>> ridge_cv_errors(X, y, p1, lambdas=[1, 100]).round(2)
        array([[1.46, 0.57],
               [4.92, 3.39]])
    """
    penalties = combinations(*[checked_values("lambdas", lambdas)] * 2)
    return two_groups(X, y, p1, FOLDS).cv_errors(penalties.reshape(-1, 2)).reshape(penalties.shape[:-1])


def ridge_test_errors(
    X: ArrayLike, y: ArrayLike, p1: int, lambdas: ArrayLike, X_test: ArrayLike, y_test: ArrayLike
) -> Array:
    """Fit ridge regression at every pair of penalties, and score it on test cases.

    Args:
        X: The training inputs, of shape (cases, inputs).
        y: The response of each training case.
        p1: How many inputs, from the first, are the first group. The rest are the second.
        lambdas: The ridge penalties to try for each group.
        X_test: The test inputs, with the columns of `X`.
        y_test: The response of each test case.

    Returns:
        The mean squared errors on the test cases, indexed by `[lambda1, lambda2]`.
    """
    penalties = combinations(*[checked_values("lambdas", lambdas)] * 2)
    model = two_groups(X, y, p1)
    _check_same_columns(X, X_test)
    return _test_errors(model, model.fit(penalties.reshape(-1, 2)).weights, X_test, y_test).reshape(
        penalties.shape[:-1]
    )


def bayes_log_marginal_likelihood(
    X: ArrayLike, y: ArrayLike, p1: int, omega0: float, omegas: ArrayLike, sigmas: ArrayLike
) -> Array:
    """Give the log density of y, constants included, under every combination of priors and noise.

    Args:
        X: The training inputs, of shape (cases, inputs).
        y: The response of each training case.
        p1: How many inputs, from the first, are the first group. The rest are the second.
        omega0: The standard deviation of the intercept's normal prior, whose mean is 0.
        omegas: The standard deviations to try for each group's weights, whose priors are also normal with mean 0.
        sigmas: The standard deviations to try for the noise.

    Returns:
        The log marginal likelihoods, indexed by `[omega1, omega2, sigma]`.

    Examples:
        >>> from regression.two_group.cases import stand_ins
        >>> X, y, p1, X_test, y_test = stand_ins(seed=0)["stand-in-1"]
        >>> bayes_log_marginal_likelihood(X, y, p1, omega0=10, omegas=[0.1, 0.6], sigmas=[0.7])[:, :, 0].round(1)
        array([[-155.3, -145.2],
               [ -81.4, -101.8]])
    """
    grid = _priors(omegas, sigmas)
    points = grid.reshape(-1, 3)
    return two_groups(X, y, p1).log_evidence(*as_penalties(omega0, points), points[:, 2]).reshape(grid.shape[:-1])


def bayes_test_errors(
    X: ArrayLike,
    y: ArrayLike,
    p1: int,
    omega0: float,
    omegas: ArrayLike,
    sigmas: ArrayLike,
    X_test: ArrayLike,
    y_test: ArrayLike,
) -> Array:
    """Score the posterior mean on test cases, under every combination of priors and noise.

    Args:
        X: The training inputs, of shape (cases, inputs).
        y: The response of each training case.
        p1: How many inputs, from the first, are the first group. The rest are the second.
        omega0: The standard deviation of the intercept's normal prior, whose mean is 0.
        omegas: The standard deviations to try for each group's weights, whose priors are also normal with mean 0.
        sigmas: The standard deviations to try for the noise.
        X_test: The test inputs, with the columns of `X`.
        y_test: The response of each test case.

    Returns:
        The mean squared errors on the test cases, indexed by `[omega1, omega2, sigma]`.
    """
    grid, model = _priors(omegas, sigmas), two_groups(X, y, p1)
    _check_same_columns(X, X_test)
    weights = model.fit(*as_penalties(omega0, grid.reshape(-1, 3))).weights
    return _test_errors(model, weights, X_test, y_test).reshape(grid.shape[:-1])


def two_groups(X: ArrayLike, y: ArrayLike, p1: int, folds: int = 1) -> GroupedRidge:
    check_row_labels(X, y=y)
    inputs, responses = check_X_y(X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=min(folds, 2))
    n, p = inputs.shape
    if not isinstance(p1, Integral) or not 0 <= int(p1) <= p:
        raise Refusal(f"p1 must be a whole number from 0 to the {p} inputs, not {p1!r}")
    consecutive = np.array_split(np.arange(n), min(folds, n)) if folds > 1 else None
    return GroupedRidge(inputs, responses.astype(np.float64), (np.arange(p) >= p1).astype(np.intp), 2, consecutive)


def as_penalties(omega0: float, points: Array) -> tuple[Array, Array]:
    """The penalties on the groups and on the intercept that rows of (omega1, omega2, sigma) stand for."""
    # A prior of width 0 pins its weights to 0, and so does one this narrow.
    widths = np.maximum(np.c_[points[:, :2], np.full(len(points), checked_values("omega0", [omega0]))], EXTREME**-2)
    penalties = (points[:, 2:] / widths) ** 2
    return penalties[:, :2], penalties[:, 2]


def checked_values(name: str, values: ArrayLike, least: float = 0) -> Array:
    array = np.atleast_1d(values)
    if array.dtype.kind not in "iuf" or array.ndim != 1 or not array.size:
        raise Refusal(f"{name} must be one or more numbers, not {values!r:.80}")
    if not least <= float(array.min()) <= float(array.max()) <= EXTREME:
        raise Refusal(f"{name} must be from {least:g} to {EXTREME:g}, not {values!r:.80}")
    return array.astype(np.float64)


def combinations(*axes: Array) -> Array:
    """Every point of a grid, along a last axis."""
    if np.prod([float(len(axis)) for axis in axes]) > MAX_GRID_POINTS:
        raise Refusal(f"the grid has more than the limit of {MAX_GRID_POINTS:,} points")
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)


def _priors(omegas: ArrayLike, sigmas: ArrayLike) -> Array:
    return combinations(*[checked_values("omegas", omegas)] * 2, checked_values("sigmas", sigmas, 1 / EXTREME))


def _check_same_columns(X: ArrayLike, X_test: ArrayLike) -> None:
    names, test_names = column_names(X), column_names(X_test)
    if names and test_names and names != test_names:
        raise Refusal("the test cases must have the training cases' column names, in the same order")


def _test_errors(model: GroupedRidge, weights: Array, X_test: ArrayLike, y_test: ArrayLike) -> Array:
    check_row_labels(X_test, y=y_test)
    inputs, responses = check_X_y(X_test, y_test, dtype=np.float64, y_numeric=True)
    if inputs.shape[1] != len(model.origin):
        raise Refusal(f"the test cases have {inputs.shape[1]} inputs, and the training cases {len(model.origin)}")
    return squared_errors(model.triangle(inputs, responses.astype(np.float64)), weights) / len(responses)
