"""Regressors that learn how much to trust each of any number of groups of columns."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags

from regression.errors import Refusal
from regression.inputs.clean import new_rows, training_arrays
from regression.inputs.labels import by_column, check_row_labels
from regression.inputs.sparse import as_dense
from regression.solvers.folds import FOLDS, assign_folds, splits
from regression.solvers.least_squares import Array, Rows
from regression.two_group.evidence import Evidence
from regression.two_group.grids import checked_values, combinations
from regression.two_group.grouped_ridge import GroupedRidge

FeatureGroups = ArrayLike | Mapping[str, Any] | None

WHOLE_GRID_POINTS = 1000
GRID_ENDS = (1e-5, 1e3)  # times `GroupedRidge.scale_ranges`
POINTS_PER_DECADE = 2


class _GroupedRegressor(RegressorMixin, BaseEstimator):
    feature_groups: FeatureGroups
    coef_: Array
    intercept_: float

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _validate(self, X: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
        check_row_labels(X, y=y)
        inputs, responses = training_arrays(self, as_dense(X), y, least_rows=2)
        return inputs, responses.astype(np.float64)

    def _prepare(self, X: Array, y: Array, folds: Sequence[Rows] | None = None) -> GroupedRidge:
        p = X.shape[1]
        given = by_column("feature_groups", self.feature_groups, p, getattr(self, "feature_names_in_", None))
        labels = np.zeros(p, int) if given is None else np.asarray(given)
        if labels.shape != (p,):
            raise Refusal(f"feature_groups must have a label for each of the {p} columns, not shape {labels.shape}")
        self.groups_, member = np.unique(labels, return_inverse=True)
        return GroupedRidge(X, y, member, len(self.groups_), folds)

    def _inputs(self, X: ArrayLike) -> Array:
        return np.asarray(as_dense(new_rows(self, X)), np.float64)


class GroupRidgeCV(_GroupedRegressor):
    """Ridge regression with a penalty for each group of columns, chosen by cross-validation.

    Up to 1,000 combinations are all tried. Past that, the search starts from the best common place in the grid
    and changes one group's penalty at a time, until no change helps. The columns are not scaled.

    Args:
        feature_groups: A label for each column, in order or by name. By default all are in one group.
        lambdas: The penalties to try for each group. By default they run from no effect on its smallest column to
            none left of its largest, two to a decade.
        cv: The most folds. They do not depend on the order of the rows.

    Attributes:
        coef_: The weight of each column.
        intercept_: The prediction for a row of zeros.
        groups_: The groups' labels, sorted.
        lambdas_: The chosen penalty of each group.
        cv_error_: The held-out mean squared error at those penalties.

    Examples:
        >>> from regression.two_group.cases import stand_ins
        >>> X, y, p1, X_test, y_test = stand_ins(seed=0)["stand-in-1"]
        >>> model = GroupRidgeCV(["strong"] * 15 + ["weak"] * 20, lambdas=[1, 10, 100]).fit(X, y)
        >>> model.lambdas_
        array([  1., 100.])
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(self, feature_groups: FeatureGroups = None, lambdas: ArrayLike | None = None, cv: int = FOLDS) -> None:
        self.feature_groups = feature_groups
        self.lambdas = lambdas
        self.cv = cv

    def fit(self, X: ArrayLike, y: ArrayLike, *, groups: ArrayLike | None = None) -> Self:
        """Choose the penalties, and fit all rows with them.

        Args:
            X: The predictors, of shape (rows, columns): an array, a data frame or a sparse matrix.
            y: The target of each row.
            groups: A label for each row. Rows with one label share a fold.

        Returns:
            The fitted estimator.
        """
        if not isinstance(self.cv, Integral) or self.cv < 2:
            raise Refusal(f"cv must be a number of folds, 2 or more, not {self.cv!r}")
        check_row_labels(X, groups=groups)
        data = self._validate(X, y)
        model = self._prepare(*data, [held for _, held in splits(assign_folds(*data, groups, self.cv))])
        if self.lambdas is None:
            least, greatest = (model.scale_ranges * GRID_ENDS).T
            decades = (np.log10(greatest) - np.log10(least)).max()
            axes = np.geomspace(least, greatest, 1 + round(POINTS_PER_DECADE * decades), axis=1)
        else:
            axes = np.tile(checked_values("lambdas", self.lambdas), (len(self.groups_), 1))

        def best_of(candidates: Array) -> tuple[float, Array]:
            errors = model.cv_errors(candidates)
            first = np.argmax(errors <= errors.min() * (1 + 1e-10))  # rounding must not pick among equals
            return float(errors[first]), candidates[first]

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
        """Predict the target of new rows.

        Args:
            X: New rows, with the columns that `fit` saw.

        Returns:
            A prediction for each row.
        """
        return self._inputs(X) @ self.coef_ + self.intercept_


class GroupBayesianRidge(_GroupedRegressor):
    """Bayesian linear regression with a normal prior for each group of columns, chosen by marginal likelihood.

    The priors' widths and the noise are those at the highest of its peaks. The intercept has a flat prior, so shifting
    the data changes no weight. The columns are not scaled.

    Args:
        feature_groups: A label for each column, in order or by name. By default all are in one group.

    Attributes:
        coef_: The posterior mean of each column's weight.
        intercept_: The prediction for a row of zeros.
        groups_: The groups' labels, sorted.
        omegas_: The prior standard deviation of each group's weights.
        sigma_: The standard deviation of the noise.
        log_marginal_likelihood_: The log density of y's deviations from its mean.

    Examples:
        >>> from regression.two_group.cases import stand_ins
        >>> X, y, p1, X_test, y_test = stand_ins(seed=0)["stand-in-1"]
        >>> GroupBayesianRidge(["strong"] * 15 + ["weak"] * 20).fit(X, y).omegas_.round(2)
        array([0.66, 0.05])
    """

    def __init__(self, feature_groups: FeatureGroups = None) -> None:
        self.feature_groups = feature_groups

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Find the most likely priors and noise, and the posterior under them.

        Args:
            X: The predictors, of shape (rows, columns): an array, a data frame or a sparse matrix.
            y: The target of each row.

        Returns:
            The fitted estimator.
        """
        self._model = self._prepare(*self._validate(X, y))
        self._evidence = Evidence(self._model)
        peak = self._evidence.peak
        self.coef_, self.intercept_ = self._model.in_original_units(peak.weights)
        self.sigma_, self.omegas_ = peak.variance**0.5, np.sqrt(peak.variance / np.exp(peak.logs))
        self.log_marginal_likelihood_ = -0.5 * peak.deviance
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Predict the target of new rows.

        Args:
            X: New rows, with the columns that `fit` saw.
            return_std: Whether to give standard deviations too: 1.96 of them either way is a 95% interval. They include
                the noise, and the doubt about `omegas_` and `sigma_`, which the first such call works out.

        Returns:
            The predictive mean of each row, or with `return_std` the means and the standard deviations.
        """
        inputs = self._inputs(X)
        means = inputs @ self.coef_ + self.intercept_
        if not return_std:
            return means
        rows, spread = self._model.rows(inputs)[:, :-1], self._evidence.spread
        variances = spread.noise + np.maximum(np.vecdot(rows @ spread.weights, rows), 0)
        for columns, basis, prior in zip(self._model.columns, self._model.bases, spread.priors, strict=True):
            if basis is not None:  # outside the span of the training rows, the prior is all that is known
                block = inputs[:, columns]
                variances += prior * ((block - block @ basis @ basis.T) ** 2).sum(axis=1)
        return means, np.sqrt(variances)
