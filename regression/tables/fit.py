"""Fits to a user's table, and their cross-validated errors beside the rivals'."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from regression.errors import Refusal
from regression.inputs.directions import DEFAULT_DIRECTIONS, resolve_directions
from regression.methods import ComparedMethod
from regression.progress import progress
from regression.rivals import MANY_COLUMNS, Score, TunedFit, cross_validated_errors, fit_methods, impute_means
from regression.solvers.least_squares import Array, Signs
from regression.solvers.tuning import Folds, TrainingSet
from regression.tables.observations import Observations
from regression.tables.saved_model import SavedModel


@dataclass(frozen=True)
class FitRequest:
    """What the user asked to be fitted."""

    method: ComparedMethod
    alpha: float | None = None  # None chooses it by cross-validation
    directions: str | list[int] = DEFAULT_DIRECTIONS

    def __post_init__(self) -> None:
        if self.alpha is not None and not self.method.takes_alpha:
            raise Refusal(f"{self.method.option} takes no --alpha")
        if self.alpha is not None and not 0 <= self.alpha < 1e100:
            raise Refusal(f"--alpha must be from 0 to 1e100, not {self.alpha}")

    def fit(self, folds: Folds, directions: Signs, advance: Callable[[], object] = lambda: None) -> TunedFit:
        (fits,) = fit_methods(folds, [self.method], [directions], tolerance=1e-8, alpha=self.alpha, advance=advance)
        return fits[self.method.name]


def fit_observations(
    data: Observations, request: FitRequest, missing: Iterable[str] = ()
) -> tuple[SavedModel, dict[str, int] | None]:
    """The model on all rows, and the directions if it uses any. The model keeps the marks of `missing` values."""
    X = impute_means(data.X)
    with one_blas_thread(), progress("Fitting", None) as advance:
        count_path = partial(advance, note="paths solved")
        folds = Folds(X, data.y, groups=data.groups)
        directions = resolve_directions(request.directions, X.shape[1], _counted(folds.training_sets(), count_path))
        fit, alpha = request.fit(folds, directions, count_path)
        signs = folds.whole.directions(directions)[0].astype(int)

    def by_name(values: Array) -> dict[str, Any]:
        return dict(zip(data.names, values.tolist(), strict=True))

    model = SavedModel(
        model=request.method.option,
        alpha=alpha,
        target=data.target,
        predictors=data.predictors,
        levels=data.levels,
        intercept=fit.intercept,
        coefficients=by_name(fit.coef + 0.0),  # -0.0 becomes 0.0
        means=by_name(X.mean(axis=0)),
        missing=sorted(set(missing)),
    )
    return model, by_name(signs) if request.method.directed else None


def compare(data: Observations, request: FitRequest) -> dict[str, Score]:
    """The cross-validated errors of STEW and its rivals, and of the `request` where it may be none of them."""
    if len(data.y) < 3:
        raise Refusal("comparing methods needs at least 3 rows")
    apart = request.alpha is not None or "fit" not in request.method.compared_in or len(data.names) > MANY_COLUMNS
    others = {"this fit": lambda folds, directions: request.fit(folds, directions).fit} if apart else None
    with one_blas_thread(), progress("Cross-validating", 100) as advance:
        return cross_validated_errors(
            data.X, data.y, request.directions, lambda share: advance(100 * share), others, data.groups
        )


def notes(data: Observations) -> list[str]:
    """What a reader of the fit should know."""
    found = []
    if np.array_equal(np.unique(data.y), [0, 1]):
        found.append(
            f"Note: {data.target!r} is yes or no, so this is a linear probability model. "
            "Its predictions can be below 0 or above 1."
        )
    if data.group_warning:
        found.append(f"Warning: {data.group_warning}.")
    return found


def one_blas_thread() -> threadpool_limits:
    """BLAS threads wait for each other by spinning, which is many times slower once other programs use the cores."""
    return threadpool_limits(1, user_api="blas")


def _counted(training_sets: Iterable[TrainingSet], count: Callable[[], object]) -> Iterator[TrainingSet]:
    for training_set in training_sets:
        yield training_set
        count()
