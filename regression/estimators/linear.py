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
from regression.inputs.directions import DEFAULT_DIRECTIONS, Directions
from regression.inputs.labels import column_places
from regression.solvers.fused import fused_path
from regression.solvers.least_squares import Array, Signs, StackedProblems
from regression.solvers.quadratic import equal_weights, stew_path
from regression.solvers.tuning import PathSolver
from regression.solvers.unpenalized import DirectedSolver, sparing_path


class _DirectedRegressor(RegressorMixin, DirectedModel):
    def predict(self, X: ArrayLike) -> Array:
        return self._new_rows(X) @ self.coef_ + self.intercept_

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
        """A row counts as many times as its `sample_weight`."""
        return self._fit_at(checked_strength("alpha", self.alpha), X, y, sample_weight)

    def path(
        self, X: ArrayLike, y: ArrayLike, alphas: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> tuple[Array, Array, Array]:
        """The rising penalties (L,), with the coefficients (L, p) and the intercept (L,) at each.

        By default there are 100, which end at equal weights. The estimator itself stays as it is.
        """
        scratch = clone(self)
        _, problems, roles = scratch._prepare(X, y, sample_weight)
        grid, weights = scratch._path_solver(roles)(problems, checked_grid(alphas))
        return grid, *problems.in_original_units(weights[0])


class STEW(_PenalizedRegressor):
    """Linear regression with shrinkage toward equal weights (Lichtenberg and Şimşek, 2019).

    Minimizes `sum((y - Xb)^2) + alpha * sum_{i<j} |b_i - b_j|^q` on the directed, standardized columns.
    A constant column gets weight 0 and is left out of the penalty.

    Parameters
    ----------
    alpha : the strength of the penalty. 0 gives least squares, and a large value equal weights.
    q : 2, or 1 to fuse weights exactly.
    directions : the sign that each column's effect is expected to have. "correlation" takes that of its correlation
        with y. "auto" does too, unless its least-squares weight is significant and has the other sign. "lasso" takes
        that of its weight in a cross-validated lasso. Or give +1 or -1 for each column, in order or by name.
        0, or no entry, is unknown: beside k known directions, such a column pays `alpha * max(k, 1) * |b_j|^q`.
    standardize : whether to divide each column by its standard deviation, so that its units do not matter.
    fit_intercept : whether to fit an unpenalized intercept.
    unpenalized : columns, by name or from 0, that have no direction and no part in the penalty.

    Attributes
    ----------
    coef_, intercept_ : in the units and signs of the columns as given.
    directions_ : the +1, -1 or 0 that each column got.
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
    """Like `STEW` with q = 1, but only neighbours are penalized: `alpha * sum_k |b[order[k + 1]] - b[order[k]]|`.

    `order` lists every column once, by position or by name. By default it is the order of the columns. The chain passes
    over unpenalized columns and those of unknown direction. Each of the latter pays `alpha * |b_j|`.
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
        labels = self.order.keys() if self.order is not None and hasattr(self.order, "keys") else ()
        if any(isinstance(label, str) for label in labels):
            raise Refusal("order must be a list of the columns, not a value for each name")
        listed = range(p) if self.order is None else np.ravel(np.asarray(self.order, object))
        return partial(fused_path, chain=column_places("order", listed, p, names))


class EqualWeights(_DirectedRegressor):
    """One least-squares weight for all the directed, standardized columns: the limit of `STEW`, with its options."""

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
        """A row counts as many times as its `sample_weight`."""
        return self._fit_at(np.inf, X, y, sample_weight)

    def _solver(self) -> DirectedSolver:
        return _equal_weights_path

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True
        return tags


class STEWCV(_DirectedRegressor, CrossValidatedModel):
    """`STEW` with the alpha of least cross-validated squared error. Each fold learns its own scaling and directions.

    Parameters
    ----------
    q, directions, standardize, fit_intercept, unpenalized : as for `STEW`.
    alphas : the values to try. By default 100, log-spaced from nearly least squares to equal weights.
    cv : by default at most 10 folds, which do not depend on the order of the rows. Or anything that scikit-learn takes.

    Attributes
    ----------
    coef_, intercept_, directions_ : as for `STEW`, fitted to all rows.
    alpha_ : the chosen value; the largest, if several are equally good.
    alphas_ : (L,) the values tried, rising.
    mse_path_ : (L, folds) the mean squared error in each fold.
    coef_path_ : (L, p) the coefficients on all rows.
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
        """A row counts as many times as its `sample_weight`.

        Rows with one label in `groups` share a fold. A `cv` that does not split by group refuses them.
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
