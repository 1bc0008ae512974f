"""What the estimators share: checking the data and options, directing the columns, and making folds."""

from collections.abc import Iterable
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils import Tags, assert_all_finite
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, get_routing_for_object

from regression.errors import Refusal
from regression.inputs.clean import training_arrays
from regression.inputs.directions import Directions, resolve_directions
from regression.inputs.labels import check_row_labels, some_columns
from regression.inputs.sparse import as_dense, dense_unless_thin
from regression.inputs.weights import checked_weights
from regression.solvers.folds import number_groups
from regression.solvers.least_squares import Array, Rows, Signs, StackedProblems
from regression.solvers.tuning import Folds, TrainingSet

# Between unstandardized columns. Past it, the smallest is lost in the rounding of the largest.
MAX_SCALE_RATIO = 1_000_000


class Roles(NamedTuple):
    """What the penalty is told of the columns."""

    directions: Signs
    unpenalized: Rows


class DirectedModel(BaseEstimator):
    directions: Directions | None
    standardize: bool
    fit_intercept: bool
    unpenalized: ArrayLike | None = None
    coef_: Array
    intercept_: float
    _numeric_y: ClassVar = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _validate(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, scan: bool = True) -> TrainingSet:
        for name in ("standardize", "fit_intercept"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise Refusal(f"{name} must be True or False, not {getattr(self, name)!r}")
        check_row_labels(X, y=y, sample_weight=sample_weight)
        matrix, target = training_arrays(self, X, y, self._numeric_y, scan=scan)
        weights = None if sample_weight is None else checked_weights(sample_weight, len(target))
        return TrainingSet(matrix, self._numbers(target, weights), None, weights)

    def _numbers(self, y: Any, weights: Array | None) -> Array:
        """A checked column of targets, as the solvers take it."""
        return np.asarray(y, np.float64)

    def _roles(self, problems: StackedProblems, training_sets: Iterable[TrainingSet]) -> Roles:
        if not self.standardize:
            _check_scales(problems)
        p, names = self.n_features_in_, getattr(self, "feature_names_in_", None)
        directions = resolve_directions(self.directions, p, training_sets, names)
        unpenalized = some_columns("unpenalized", self.unpenalized, p, names)
        self.directions_ = problems.all_directions(directions)[0].astype(int)
        self.directions_[unpenalized] = 0
        return Roles(directions, unpenalized)

    def _prepare(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, needs_gram: bool = True
    ) -> tuple[TrainingSet, StackedProblems, Roles]:
        # Any NaN or infinity shows in the moments, unless a weight of 0 leaves its row out.
        data = self._validate(dense_unless_thin(X), y, sample_weight, scan=sample_weight is not None).counted()
        try:
            problems = StackedProblems.of_rows(
                data.X, data.y, self.standardize, self.fit_intercept, weights=data.weights, needs_gram=needs_gram
            )
        except Refusal:
            assert_all_finite(data.X, estimator_name=type(self).__name__, input_name="X")
            raise
        return data, problems, self._roles(problems, [data])


class CrossValidatedModel(DirectedModel):
    __metadata_request__fit: ClassVar = {"groups": False}  # `get_metadata_routing` asks, if `cv` takes them

    cv: Any

    def get_metadata_routing(self) -> MetadataRouter:
        """Tell scikit-learn's metadata routing that `groups` is asked for on behalf of `cv`.

        Returns:
            The router.
        """
        splitter = GroupKFold() if self.cv is None else check_cv(self.cv)  # the default folds take groups as it does
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(splitter=splitter, method_mapping=MethodMapping().add(caller="fit", callee="split"))

    def _folds(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, groups: ArrayLike | None
    ) -> tuple[Folds, Roles]:
        check_row_labels(X, groups=groups)
        data = self._validate(as_dense(X), y, sample_weight)
        splits = None if self.cv is None else self._splits(data.X, data.y, groups)
        folds = Folds(data.X, data.y, self.standardize, self.fit_intercept, splits, groups, data.weights)
        return folds, self._roles(folds.whole, folds.training_sets())

    def _splits(self, X: Array, y: Array, groups: ArrayLike | None) -> list[tuple[Rows, Rows]]:
        rows = np.arange(len(y))  # turns masks into positions
        splitter = check_cv(self.cv, y, classifier=is_classifier(self))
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


def checked_strength(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise Refusal(f"{name} must be a finite number, 0 or more, not {value!r}")
    return float(value)


def checked_grid(alphas: ArrayLike | None) -> Array | None:
    if alphas is None:
        return None
    grid = np.asarray(alphas)
    if grid.dtype.kind not in "iuf" or grid.ndim != 1 or not grid.size or not np.all((grid >= 0) & (grid < np.inf)):
        raise Refusal(f"alphas must be a list of finite numbers, each 0 or more, not {alphas!r:.80}")
    return np.sort(grid).astype(np.float64)


def _check_scales(problems: StackedProblems) -> None:
    squares = problems.column_squares[0, problems.scale[0] != 0]
    if len(squares) and squares.max() > MAX_SCALE_RATIO**2 * squares.min():
        raise Refusal(f"the columns' scales differ by over {MAX_SCALE_RATIO:,}: rescale them, or let standardize=True")
