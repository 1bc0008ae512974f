"""Regressors that learn how much to trust each of any number of groups of columns."""

from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular
from scipy.optimize import minimize
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from regression.errors import Refusal
from regression.least_squares import Array
from regression.two_group.grids import FOLDS, checked_values, combinations
from regression.two_group.grouped_ridge import GroupedRidge, solve

WHOLE_GRID_POINTS = 1000
RELATIVE_PENALTIES = np.geomspace(1e-5, 1e3, 17)  # times `GroupedRidge.scales`
LOG_PENALTY_RANGE = 25.0


class _GroupedRegressor(RegressorMixin, BaseEstimator):
    feature_groups: ArrayLike | None
    coef_: Array
    intercept_: float

    def _pose(self, X: ArrayLike, y: ArrayLike, folds: int = 1) -> GroupedRidge:
        inputs, responses = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        n, p = inputs.shape
        labels = np.zeros(p, int) if self.feature_groups is None else np.asarray(self.feature_groups)
        if labels.shape != (p,):
            raise Refusal(f"feature_groups must have a label for each of the {p} columns, not shape {labels.shape}")
        self.groups_, member = np.unique(labels, return_inverse=True)
        return GroupedRidge(inputs, responses.astype(np.float64), member, len(self.groups_), min(folds, n))

    def _inputs(self, X: ArrayLike) -> Array:
        check_is_fitted(self, "coef_")
        return validate_data(self, X, dtype=np.float64, reset=False)


class GroupRidgeCV(_GroupedRegressor):
    """Ridge regression with a penalty for each group of columns, chosen by cross-validation.

    Up to 1,000 combinations are all tried. Past that, the search starts from the best common place in the grid
    and changes one group's penalty at a time, until no change helps.

    Parameters
    ----------
    feature_groups : a label for each column. By default all are in one group.
    lambdas : the penalties to try for each group. By default 17 that suit the group's scale.
    cv : the number of folds, each of consecutive rows.

    Attributes
    ----------
    coef_, intercept_, cv_error_
    groups_, lambdas_ : the sorted labels, and the penalty of each.
    """

    def __init__(
        self, feature_groups: ArrayLike | None = None, lambdas: ArrayLike | None = None, cv: int = FOLDS
    ) -> None:
        self.feature_groups = feature_groups
        self.lambdas = lambdas
        self.cv = cv

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        if not isinstance(self.cv, Integral) or self.cv < 2:
            raise Refusal(f"cv must be a number of folds, 2 or more, not {self.cv!r}")
        model = self._pose(X, y, self.cv)
        if self.lambdas is None:
            axes = np.outer(model.scales, RELATIVE_PENALTIES)
        else:
            axes = np.tile(checked_values("lambdas", self.lambdas), (len(self.groups_), 1))

        def best_of(candidates: Array) -> tuple[float, Array]:
            errors = model.cv_errors(candidates)
            return float(errors.min()), candidates[errors.argmin()]

        if 1 < axes.shape[1] ** len(axes) <= WHOLE_GRID_POINTS:
            error, best = best_of(combinations(*axes).reshape(-1, len(axes)))
        else:
            (error, best), before = best_of(axes.T), np.inf
            while error < before * (1 - 1e-9):
                before = error
                for group, axis in enumerate(axes):
                    error, best = best_of(np.where(np.arange(len(axes)) == group, axis[:, None], best))
        self.cv_error_, self.lambdas_ = error, best
        self.coef_, self.intercept_ = model.in_original_units(model.fit(best[None]).weights[0])
        return self

    def predict(self, X: ArrayLike) -> Array:
        return self._inputs(X) @ self.coef_ + self.intercept_


class GroupBayesianRidge(_GroupedRegressor):
    """Bayesian linear regression with a normal prior for each group of columns, chosen by marginal likelihood.

    The widths and the noise are found by gradient ascent, from the best of a range of common settings. The
    intercept has a flat prior, so shifting the data changes no weight.

    Parameters
    ----------
    feature_groups : a label for each column. By default all are in one group.

    Attributes
    ----------
    coef_, intercept_ : the posterior mean.
    groups_, omegas_ : the sorted labels, and the prior standard deviation of each one's weights.
    sigma_ : the standard deviation of the noise.
    log_marginal_likelihood_ : the log density of y's deviations from its mean.
    """

    def __init__(self, feature_groups: ArrayLike | None = None) -> None:
        self.feature_groups = feature_groups

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self._model = model = self._pose(X, y)
        freedom = model.n - 1

        def deviance(logs: Array) -> tuple[float, Array]:
            """-2 log marginal likelihood at the best sigma, and its gradient. Leaves the fit in the attributes."""
            penalties = model.scales * np.exp(logs)
            T = next(model.factors(penalties[None]))
            (weights,), (objective,), (log_determinant,) = solve(T)
            variance = max(objective / freedom, 1e-300)
            self._root = solve_triangular(T[0, :-1, :-1], np.eye(len(weights)))  # of the posterior covariance
            self.sigma_, self.omegas_ = float(variance**0.5), np.sqrt(variance / penalties)
            self.coef_, self.intercept_ = model.in_original_units(weights)
            volume = log_determinant - np.log(model.n) - np.log(penalties) @ model.sizes
            spread = model.by_group((weights**2 / variance + (self._root**2).sum(axis=1))[1:])
            return freedom * (np.log(2 * np.pi * variance) + 1) + volume, penalties * spread - model.sizes

        start = min(np.outer(np.log(RELATIVE_PENALTIES), np.ones(len(model.sizes))), key=lambda logs: deviance(logs)[0])
        bounds = [(-LOG_PENALTY_RANGE, LOG_PENALTY_RANGE)] * len(start)
        best = minimize(deviance, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-13})
        self.log_marginal_likelihood_ = -0.5 * float(deviance(best.x)[0])
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> Array | tuple[Array, Array]:
        """The predictive means, and on request the standard deviations, noise included."""
        inputs = self._inputs(X)
        means = inputs @ self.coef_ + self.intercept_
        if not return_std:
            return means
        variances = self.sigma_**2 * (1 + ((self._model.rows(inputs)[:, :-1] @ self._root) ** 2).sum(axis=1))
        for columns, basis, omega in zip(self._model.columns, self._model.bases, self.omegas_, strict=True):
            if basis is not None:  # outside the span of the training rows, the prior is all that is known
                block = inputs[:, columns]
                variances += omega**2 * ((block - block @ basis @ basis.T) ** 2).sum(axis=1)
        return means, np.sqrt(variances)
