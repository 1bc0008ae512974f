"""STEW and its relatives as scikit-learn regressors."""

from collections.abc import Iterable
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, get_routing_for_object
from sklearn.utils.validation import check_is_fitted, validate_data

from regression.errors import Refusal
from regression.inputs.clean import clean_arrays
from regression.inputs.directions import DEFAULT_DIRECTIONS, Directions, resolve_directions
from regression.inputs.labels import check_row_labels, column_places
from regression.inputs.sparse import as_dense
from regression.solvers.folds import number_groups
from regression.solvers.fused import fused_path
from regression.solvers.least_squares import Array, Rows, Signs, StackedProblems
from regression.solvers.quadratic import equal_weights, stew_path
from regression.solvers.tuning import Folds, PathSolver, TrainingSet

# Between unstandardized columns. Past it, the smallest is lost in the rounding of the largest.
MAX_SCALE_RATIO = 1_000_000


class _DirectedRegressor(RegressorMixin, BaseEstimator):
    directions: Directions
    standardize: bool
    fit_intercept: bool
    coef_: Array
    intercept_: float

    def predict(self, X: ArrayLike) -> Array:
        check_is_fitted(self, "coef_")
        rows = validate_data(self, X, reset=False, accept_sparse="csr", dtype=[np.float64, np.float32])
        return rows @ self.coef_ + self.intercept_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _validate(self, X: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
        for name in ("standardize", "fit_intercept"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise Refusal(f"{name} must be True or False, not {getattr(self, name)!r}")
        check_row_labels(X, y=y)
        if clean := clean_arrays(X, y):
            if isinstance(X, np.ndarray):
                self.n_features_in_ = X.shape[1]
                if hasattr(self, "feature_names_in_"):  # from an earlier fit
                    del self.feature_names_in_
            else:
                validate_data(self, X, y, skip_check_array=True)  # records the columns' names
            return clean
        matrix, target = validate_data(self, as_dense(X), y, dtype=np.float64, y_numeric=True)
        return matrix, target.astype(np.float64, copy=False)

    def _direct(self, problems: StackedProblems, training_sets: Iterable[TrainingSet]) -> Signs:
        if not self.standardize:
            _check_scales(problems)
        names = getattr(self, "feature_names_in_", None)
        given = resolve_directions(self.directions, self.n_features_in_, training_sets, names)
        self.directions_ = problems.all_directions(given)[0].astype(int)
        return given

    def _prepare(self, X: ArrayLike, y: ArrayLike) -> tuple[StackedProblems, Signs]:
        data = self._validate(X, y)
        problems = StackedProblems.of_rows(*data, self.standardize, self.fit_intercept)
        return problems, self._direct(problems, [(*data, None)])

    def _keep(self, problems: StackedProblems, weights: Array) -> Self:
        self.coef_, intercept = problems.in_original_units(weights)
        self.intercept_ = float(intercept)
        return self


class _PenalizedRegressor(_DirectedRegressor):
    alpha: float

    def _solver(self, directions: Signs) -> PathSolver:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        if not isinstance(self.alpha, Real) or not 0 <= float(self.alpha) < np.inf:
            raise Refusal(f"alpha must be a finite number, 0 or more, not {self.alpha!r}")
        problems, directions = self._prepare(X, y)
        solve = self._solver(directions)
        _, weights = solve(problems, np.array([self.alpha], float))
        return self._keep(problems, weights[0, 0])

    def path(self, X: ArrayLike, y: ArrayLike, alphas: ArrayLike | None = None) -> tuple[Array, Array, Array]:
        """The rising penalties (L,), with the coefficients (L, p) and the intercept (L,) at each.

        By default there are 100, which end at equal weights. The estimator itself stays as it is.
        """
        scratch = clone(self)
        problems, directions = scratch._prepare(X, y)
        solve = scratch._solver(directions)
        grid, weights = solve(problems, _checked_grid(alphas))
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
    standardize : whether to divide each column by its standard deviation, so that its units do not matter.
    fit_intercept : whether to fit an unpenalized intercept.

    Attributes
    ----------
    coef_, intercept_ : in the units and signs of the columns as given.
    directions_ : the +1 or -1 that each column got.
    """

    def __init__(
        self,
        alpha: float = 1.0,
        q: int = 2,
        directions: Directions = DEFAULT_DIRECTIONS,
        standardize: bool = True,
        fit_intercept: bool = True,
    ) -> None:
        self.alpha = alpha
        self.q = q
        self.directions = directions
        self.standardize = standardize
        self.fit_intercept = fit_intercept

    def _solver(self, directions: Signs) -> PathSolver:
        return _stew_solver(self.q, directions)


class TotalVariation(_PenalizedRegressor):
    """Like `STEW` with q = 1, but only neighbours are penalized: `alpha * sum_k |b[order[k + 1]] - b[order[k]]|`.

    `order` lists every column once, by position or by name. By default it is the order of the columns.
    """

    def __init__(
        self,
        alpha: float = 1.0,
        order: ArrayLike | None = None,
        directions: Directions = DEFAULT_DIRECTIONS,
        standardize: bool = True,
        fit_intercept: bool = True,
    ) -> None:
        self.alpha = alpha
        self.order = order
        self.directions = directions
        self.standardize = standardize
        self.fit_intercept = fit_intercept

    def _solver(self, directions: Signs) -> PathSolver:
        p, names = self.n_features_in_, getattr(self, "feature_names_in_", None)
        labels = self.order.keys() if self.order is not None and hasattr(self.order, "keys") else ()
        if any(isinstance(label, str) for label in labels):
            raise Refusal("order must be a list of the columns, not a value for each name")
        listed = range(p) if self.order is None else np.ravel(np.asarray(self.order, object))
        return partial(fused_path, directions=directions, chain=column_places("order", listed, p, names))


class EqualWeights(_DirectedRegressor):
    """One least-squares weight for all the directed, standardized columns: the limit of `STEW`, with its options."""

    def __init__(
        self, directions: Directions = DEFAULT_DIRECTIONS, standardize: bool = True, fit_intercept: bool = True
    ) -> None:
        self.directions = directions
        self.standardize = standardize
        self.fit_intercept = fit_intercept

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        problems, directions = self._prepare(X, y)
        return self._keep(problems, equal_weights(problems, directions)[0])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True
        return tags


class STEWCV(_DirectedRegressor):
    """`STEW` with the alpha of least cross-validated squared error. Each fold learns its own scaling and directions.

    Parameters
    ----------
    q, directions, standardize, fit_intercept : as for `STEW`.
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

    __metadata_request__fit: ClassVar = {"groups": False}  # `get_metadata_routing` asks, if `cv` takes them

    def __init__(
        self,
        q: int = 2,
        directions: Directions = DEFAULT_DIRECTIONS,
        standardize: bool = True,
        fit_intercept: bool = True,
        alphas: ArrayLike | None = None,
        cv: Any = None,
    ) -> None:
        self.q = q
        self.directions = directions
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.alphas = alphas
        self.cv = cv

    def fit(self, X: ArrayLike, y: ArrayLike, *, groups: ArrayLike | None = None) -> Self:
        """Rows with one label in `groups` share a fold. A `cv` that does not split by group refuses them."""
        check_row_labels(X, groups=groups)
        data = self._validate(X, y)
        splits = None if self.cv is None else self._splits(*data, groups)
        folds = Folds(*data, self.standardize, self.fit_intercept, splits, groups)
        directions = self._direct(folds.whole, folds.training_sets())
        path = folds.tune(_stew_solver(self.q, directions), _checked_grid(self.alphas))
        self.alphas_, self.mse_path_, self.coef_path_ = path.alphas, path.fold_errors.T, path.coefs
        best = path.best
        self.alpha_ = float(path.alphas[best])
        self.coef_, self.intercept_ = path.coefs[best].copy(), float(path.intercepts[best])
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """With metadata routing on, `groups` is asked for on behalf of `cv`."""
        splitter = GroupKFold() if self.cv is None else check_cv(self.cv)  # the default folds take groups as it does
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(splitter=splitter, method_mapping=MethodMapping().add(caller="fit", callee="split"))

    def _splits(self, X: Array, y: Array, groups: ArrayLike | None) -> list[tuple[Rows, Rows]]:
        rows = np.arange(len(y))  # turns masks into positions
        splitter = check_cv(self.cv)
        ignored = f"cv={self.cv!r:.60} does not split by group: leave cv out, or use one such as GroupKFold()"
        # A splitter of scikit-learn's says whether it uses groups. Of any other, only its splits can tell.
        unproven = groups is not None and not get_routing_for_object(splitter).consumes("split", ["groups"])
        if unproven and type(splitter).__module__.startswith("sklearn."):
            raise Refusal(ignored)
        splits = [(rows[train], rows[test]) for train, test in splitter.split(X, y, groups)]
        if unproven and groups is not None:
            group_of = number_groups(groups, len(y))[1]
            if any(np.isin(group_of[test], group_of[train]).any() for train, test in splits):
                raise Refusal(ignored)
        return splits


def _stew_solver(q: int, directions: Signs) -> PathSolver:
    if not isinstance(q, Real) or q not in (1, 2):
        raise Refusal(f"q must be 1 or 2, not {q!r}")
    return partial(stew_path if q == 2 else fused_path, directions=directions)


def _check_scales(problems: StackedProblems) -> None:
    squares = problems.column_squares[0, problems.scale[0] != 0]
    if len(squares) and squares.max() > MAX_SCALE_RATIO**2 * squares.min():
        raise Refusal(f"the columns' scales differ by over {MAX_SCALE_RATIO:,}: rescale them, or let standardize=True")


def _checked_grid(alphas: ArrayLike | None) -> Array | None:
    if alphas is None:
        return None
    grid = np.asarray(alphas)
    if grid.dtype.kind not in "iuf" or grid.ndim != 1 or not grid.size or not np.all((grid >= 0) & (grid < np.inf)):
        raise Refusal(f"alphas must be a list of finite numbers, each 0 or more, not {alphas!r:.80}")
    return np.sort(grid).astype(np.float64)
