"""The least-squares estimators: STEW, total variation and equal weights."""

from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin, clone
from sklearn.utils import Tags

from regression.errors import Refusal
from regression.estimators.directed import CrossValidatedModel, DirectedModel, Roles, checked_grid, checked_strength
from regression.inputs.clean import new_rows
from regression.inputs.directions import DEFAULT_DIRECTIONS, Directions
from regression.inputs.labels import column_places
from regression.solvers.fused import fused_path, total_variation_path
from regression.solvers.least_squares import Array, Signs, StackedProblems
from regression.solvers.quadratic import equal_weights, stew_path
from regression.solvers.tuning import PathSolver
from regression.solvers.unpenalized import DirectedSolver, sparing_path


class _DirectedRegressor(RegressorMixin, DirectedModel):
    def predict(self, X: ArrayLike) -> Array:
        """Predict the target of new rows.

        Args:
            X: New rows, with the columns that `fit` saw.

        Returns:
            A prediction for each row.
        """
        return new_rows(self, X) @ self.coef_ + self.intercept_

    def _solver(self) -> DirectedSolver:
        raise NotImplementedError

    def _path_solver(self, roles: Roles) -> PathSolver:
        return partial(sparing_path, solver=self._solver(), directions=roles.directions, unpenalized=roles.unpenalized)

    def _fit_at(self, alpha: float, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None) -> Self:
        _, problems, roles = self._prepare(X, y, sample_weight)
        _, weights = self._path_solver(roles)(problems, np.array([alpha]))
        self.coef_, intercept = problems.in_original_units(weights[0, 0])
        self.intercept_ = float(intercept)
        return self


class _PenalizedRegressor(_DirectedRegressor):
    alpha: float

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the weights at `alpha`.

        Args:
            X: The predictors, of shape (rows, columns): an array, a data frame or a sparse matrix.
            y: The target of each row.
            sample_weight: How many times each row counts; once by default.

        Returns:
            The fitted estimator.
        """
        return self._fit_at(checked_strength("alpha", self.alpha), X, y, sample_weight)

    def path(
        self, X: ArrayLike, y: ArrayLike, alphas: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> tuple[Array, Array, Array]:
        """Fit at many penalties at once. The estimator itself stays as it is.

        Args:
            X: The predictors, of shape (rows, columns): an array, a data frame or a sparse matrix.
            y: The target of each row.
            alphas: The penalties. By default 100, which end at equal weights.
            sample_weight: How many times each row counts; once by default.

        Returns:
            alphas: The penalties, rising.
            coefs: The weights at each, of shape (penalties, columns).
            intercepts: The intercept at each.
        """
        scratch = clone(self)
        _, problems, roles = scratch._prepare(X, y, sample_weight)
        grid, weights = scratch._path_solver(roles)(problems, checked_grid(alphas))
        return grid, *problems.in_original_units(weights[0])


class STEW(_PenalizedRegressor):
    """Linear regression with shrinkage toward equal weights (Lichtenberg and Şimşek, 2019).

    Minimizes `sum((y - Xb)^2) + alpha * sum_{i<j} |b_i - b_j|^q` on the standardized columns, each multiplied by its
    *direction*: the sign that its effect is expected to have. A constant column gets weight 0 and is left out of the
    penalty. `STEWCV` chooses `alpha` for you.

    Args:
        alpha: The strength of the penalty. 0 gives least squares, and a large value equal weights.
        q: 2, or 1 to make some weights exactly equal.
        directions: +1 or -1 for each column, in order or by name, or a way to learn them. `"correlation"` takes the
            sign of the column's correlation with y. `"auto"` does too, unless its least-squares weight is significant
            and has the other sign. `"lasso"` takes that of its weight in a cross-validated lasso. 0, or no entry, is
            unknown: beside k known directions, such a column pays `alpha * max(k, 1) * |b_j|^q`.
        standardize: Whether to divide each column by its standard deviation, so that its units do not matter.
        fit_intercept: Whether to fit an intercept, which is never penalized.
        unpenalized: Columns, by name or from 0, that have no direction and no part in the penalty.

    Attributes:
        coef_: The weight of each column, in its own units and sign.
        intercept_: The prediction for a row of zeros.
        directions_: The +1, -1 or 0 that each column got.

    Examples:
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(20, 3))
        >>> y = X @ [1.0, 1.2, -0.8] + rng.normal(size=20)
        >>> STEW(alpha=10.0, directions=[1, 1, -1]).fit(X, y).coef_.round(2)
        array([ 1.19,  1.53, -1.62])
    """

    def __init__(
        self,
        alpha: float = 1.0,
        q: int = 2,
        directions: Directions = DEFAULT_DIRECTIONS,
        standardize: bool = True,
        fit_intercept: bool = True,
        unpenalized: ArrayLike | None = None,
    ) -> None:
        self.alpha = alpha
        self.q = q
        self.directions = directions
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.unpenalized = unpenalized

    def _solver(self) -> DirectedSolver:
        return _stew_solver(self.q)


class TotalVariation(_PenalizedRegressor):
    """Linear regression that shrinks the weights of neighbouring columns toward each other.

    Like `STEW` with q = 1, but the penalty is `alpha * sum_k |b[order[k + 1]] - b[order[k]]|`. The chain passes over
    unpenalized columns and those of unknown direction. Each of the latter pays `alpha * |b_j|`.

    Args:
        alpha: The strength of the penalty. 0 gives least squares, and a large value equal weights.
        order: Every column once, by position or by name. By default the order of the columns.
        directions: The sign that each column's effect is expected to have, as for `STEW`.
        standardize: Whether to divide each column by its standard deviation, so that its units do not matter.
        fit_intercept: Whether to fit an intercept, which is never penalized.
        unpenalized: Columns, by name or from 0, that have no direction and no part in the penalty.

    Attributes:
        coef_: The weight of each column, in its own units and sign.
        intercept_: The prediction for a row of zeros.
        directions_: The +1, -1 or 0 that each column got.

    Examples:
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(20, 3))
        >>> y = X @ [1.0, 1.2, -0.8] + rng.normal(size=20)
        >>> TotalVariation(alpha=5.0, order=[1, 0, 2]).fit(X, y).coef_.round(2)
        array([ 1.12,  1.58, -1.69])
    """

    def __init__(
        self,
        alpha: float = 1.0,
        order: ArrayLike | None = None,
        directions: Directions = DEFAULT_DIRECTIONS,
        standardize: bool = True,
        fit_intercept: bool = True,
        unpenalized: ArrayLike | None = None,
    ) -> None:
        self.alpha = alpha
        self.order = order
        self.directions = directions
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.unpenalized = unpenalized

    def _solver(self) -> DirectedSolver:
        p, names = self.n_features_in_, getattr(self, "feature_names_in_", None)
        if self.order is None:
            return total_variation_path
        labels = self.order.keys() if hasattr(self.order, "keys") else ()
        if any(isinstance(label, str) for label in labels):
            raise Refusal("order must be a list of the columns, not a value for each name")
        listed = np.ravel(np.asarray(self.order, object))
        return partial(fused_path, chain=column_places("order", listed, p, names))


class EqualWeights(_DirectedRegressor):
    """One least-squares weight for all the directed, standardized columns: `STEW` at an infinite penalty.

    Args:
        directions: The sign that each column's effect is expected to have, as for `STEW`.
        standardize: Whether to divide each column by its standard deviation, so that its units do not matter.
        fit_intercept: Whether to fit an intercept, which is never penalized.
        unpenalized: Columns, by name or from 0, that have no direction and no part in the penalty.

    Attributes:
        coef_: The weight of each column, in its own units and sign.
        intercept_: The prediction for a row of zeros.
        directions_: The +1, -1 or 0 that each column got.

    Examples:
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(20, 3))
        >>> y = X @ [1.0, 1.2, -0.8] + rng.normal(size=20)
        >>> EqualWeights(standardize=False).fit(X, y).coef_.round(2)
        array([ 1.38,  1.38, -1.38])
    """

    def __init__(
        self,
        directions: Directions = DEFAULT_DIRECTIONS,
        standardize: bool = True,
        fit_intercept: bool = True,
        unpenalized: ArrayLike | None = None,
    ) -> None:
        self.directions = directions
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.unpenalized = unpenalized

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the common weight.

        Args:
            X: The predictors, of shape (rows, columns): an array, a data frame or a sparse matrix.
            y: The target of each row.
            sample_weight: How many times each row counts; once by default.

        Returns:
            The fitted estimator.
        """
        return self._fit_at(np.inf, X, y, sample_weight)

    def _solver(self) -> DirectedSolver:
        return _equal_weights_path

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True
        return tags


class STEWCV(_DirectedRegressor, CrossValidatedModel):
    """`STEW` with the alpha of least cross-validated squared error.

    Each fold learns its own scaling and directions.

    Args:
        q: 2, or 1 to make some weights exactly equal.
        directions: The sign that each column's effect is expected to have, as for `STEW`.
        standardize: Whether to divide each column by its standard deviation, so that its units do not matter.
        fit_intercept: Whether to fit an intercept, which is never penalized.
        alphas: The penalties to try. By default 100, log-spaced from nearly least squares to equal weights.
        cv: By default at most 10 folds, which do not depend on the order of the rows. Or a number of folds, a splitter
            or a list of splits, as in scikit-learn.
        unpenalized: Columns, by name or from 0, that have no direction and no part in the penalty.

    Attributes:
        coef_: The weight of each column, in its own units and sign.
        intercept_: The prediction for a row of zeros.
        directions_: The +1, -1 or 0 that each column got.
        alpha_: The chosen penalty; the largest, if several are equally good.
        alphas_: The penalties tried, rising.
        mse_path_: The held-out mean squared errors, of shape (penalties, folds).
        coef_path_: The weights fitted to all rows, of shape (penalties, columns).

    Examples:
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(20, 3))
        >>> y = X @ [1.0, 1.2, -0.8] + rng.normal(size=20)
        >>> model = STEWCV().fit(X, y)
        >>> model.directions_
        array([ 1,  1, -1])
        >>> model.predict([[1.0, 0.0, -1.0]]).round(1)
        array([3.3])
    """

    def __init__(
        self,
        q: int = 2,
        directions: Directions = DEFAULT_DIRECTIONS,
        standardize: bool = True,
        fit_intercept: bool = True,
        alphas: ArrayLike | None = None,
        cv: Any = None,
        unpenalized: ArrayLike | None = None,
    ) -> None:
        self.q = q
        self.directions = directions
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.alphas = alphas
        self.cv = cv
        self.unpenalized = unpenalized

    def fit(
        self, X: ArrayLike, y: ArrayLike, *, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Choose the penalty, and fit all rows with it.

        Args:
            X: The predictors, of shape (rows, columns): an array, a data frame or a sparse matrix.
            y: The target of each row.
            sample_weight: How many times each row counts; once by default.
            groups: A label for each row. Rows with one label share a fold, so `cv` must split by group.

        Returns:
            The fitted estimator.
        """
        folds, roles = self._folds(X, y, sample_weight, groups)
        path = folds.tune(self._path_solver(roles), checked_grid(self.alphas))
        self.alphas_, self.mse_path_, self.coef_path_ = path.alphas, path.fold_errors.T, path.coefs
        best = path.best
        self.alpha_ = float(path.alphas[best])
        self.coef_, self.intercept_ = path.coefs[best].copy(), float(path.intercepts[best])
        return self

    def _solver(self) -> DirectedSolver:
        return _stew_solver(self.q)


def _stew_solver(q: int) -> DirectedSolver:
    if not isinstance(q, Real) or q not in (1, 2):
        raise Refusal(f"q must be 1 or 2, not {q!r}")
    return stew_path if q == 2 else fused_path


def _equal_weights_path(problems: StackedProblems, alphas: Array | None, directions: Signs) -> tuple[Array, Array]:
    return np.array([np.inf]), equal_weights(problems, directions)[:, None]
