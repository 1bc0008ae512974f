"""Fits to a user's table, and their cross-validated errors beside the rivals'."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from threadpoolctl import threadpool_limits

from regression.errors import Refusal
from regression.inputs.directions import DEFAULT_DIRECTIONS, is_learned, resolve_directions
from regression.methods import BAYESIAN, BY_OPTION, LOGISTIC, ComparedMethod
from regression.progress import progress
from regression.rivals import (
    MANY_COLUMNS,
    Score,
    TunedFit,
    cross_validated_errors,
    cross_validated_log_losses,
    fit_logistic,
    fit_methods,
    impute_means,
)
from regression.solvers.least_squares import Array, Signs
from regression.solvers.posterior import Posterior, posterior
from regression.solvers.tuning import Fit, Folds, TrainingSet
from regression.tables.directions import contradictions, listed, read_directions
from regression.tables.observations import Observations
from regression.tables.saved_model import SavedModel, SavedSpread

if TYPE_CHECKING:
    from matplotlib.figure import Figure

EXACT_FIT = 1e-5  # noise below this share of the target's spread


@dataclass(frozen=True)
class FitRequest:
    """What the user asked to be fitted."""

    method: ComparedMethod
    alpha: float | None  # None chooses it by cross-validation
    directions: str | list[int]

    @classmethod
    def of(cls, data: Observations, model: str | None, alpha: float | None, directions: str | None) -> Self:
        """From the command's options, each of which may be left out."""
        learned = is_learned(directions)
        if model is not None:
            method = BY_OPTION[model]
        elif data.yes_or_no:
            method = LOGISTIC
        else:  # these three need cross-validation, or stand in for it
            method = BY_OPTION["stew"] if alpha is not None or learned or data.groups is not None else BAYESIAN
        if alpha is not None and not method.takes_alpha:
            raise Refusal(f"{method.option} takes no --alpha")
        if alpha is not None and not 0 <= alpha < 1e100:
            raise Refusal(f"--alpha must be from 0 to 1e100, not {alpha}")
        if method is BAYESIAN and learned:
            raise Refusal(f"{method.option} takes only directions that you know beforehand, not {directions}")
        if method is LOGISTIC and not data.yes_or_no:
            raise Refusal(f"{method.option} needs a target with both 0 and 1, or yes and no, and nothing else")
        if directions is not None:
            return cls(method, alpha, read_directions(directions, data.names))
        # Bayesian STEW ignores learned directions. They are for its rivals.
        return cls(method, alpha, [0] * len(data.names) if method is LOGISTIC else DEFAULT_DIRECTIONS)

    def fit(self, folds: Folds, directions: Signs, advance: Callable[[], object] = lambda: None) -> TunedFit:
        if self.method is LOGISTIC:
            return fit_logistic(folds, directions, self.alpha)
        (fits,) = fit_methods(folds, [self.method], [directions], tolerance=1e-8, alpha=self.alpha, advance=advance)
        return fits[self.method.name]


class TableFit:
    """A request, fitted to all the rows of a table."""

    def __init__(self, data: Observations, request: FitRequest) -> None:
        self.data, self.request = data, request
        self.posterior: Posterior | None = None
        X = impute_means(data.X, weights=data.weights)
        with one_blas_thread(), progress("Fitting", None) as advance:
            count_path = partial(advance, note="paths solved")
            self._folds = folds = Folds(X, data.y, groups=data.groups, weights=data.weights)
            if request.method is BAYESIAN:
                self._signs = resolve_directions(
                    None if is_learned(request.directions) else request.directions, X.shape[1], []
                )
                self.posterior = posterior(folds.whole, self._signs)
                self.tuned = TunedFit(Fit(self.posterior.coef, self.posterior.intercept), None)
            else:
                training_sets = _counted(folds.training_sets(), count_path)
                self._signs = resolve_directions(request.directions, X.shape[1], training_sets)
                self.tuned = request.fit(folds, self._signs, count_path)
        self.coef = self.tuned.fit.coef + 0.0  # -0.0 becomes 0.0
        self.directions = folds.whole.directions(self._signs)[0].astype(int) if request.method.directed else None
        scale = folds.whole.scale[0]
        self._deviations = np.divide(1, scale, out=np.zeros(len(scale)), where=scale != 0)

    @property
    def title(self) -> str:
        alpha = self.tuned.alpha
        return f"{self.data.target} by {self.request.method.option}" + (
            "" if alpha is None else f", alpha = {alpha:.6g}"
        )

    def by_name(self, values: Array) -> dict[str, Any]:
        return dict(zip(self.data.names, values.tolist(), strict=True))

    def saved(self, missing: Iterable[str] = ()) -> SavedModel:
        """The model keeps the marks of `missing` values."""
        return SavedModel(
            model=str(self.request.method.option),
            alpha=self.tuned.alpha,
            target=self.data.target,
            predictors=self.data.predictors,
            levels=self.data.levels,
            intercept=self.tuned.fit.intercept,
            coefficients=self.by_name(self.coef),
            means=self.by_name(self._folds.whole.centre[0, :-1]),
            missing=sorted(set(missing)),
            link="logit" if self.request.method is LOGISTIC else "identity",
            spread=SavedSpread.of(self.posterior.spread, self._deviations**2) if self.posterior else None,
        )

    def figure(self) -> "Figure":
        """The weights along their path if they have one, and otherwise with any intervals."""
        from regression.tables.plots import plot_path, plot_weights

        unit = "log odds" if self.request.method is LOGISTIC else self.data.target
        path, alpha, names = self.tuned.path, self.tuned.alpha, self.data.names
        if self.request.alpha is not None:
            with one_blas_thread():
                path = replace(self.request, alpha=None).fit(self._folds, self._signs).path
        if path is not None and alpha is not None:
            return plot_path(self.title, unit, names, path.alphas, path.coefs * self._deviations, alpha)
        with np.errstate(invalid="ignore"):  # a constant column's endless interval, times 0
            intervals = self.posterior.intervals() * self._deviations[:, None] if self.posterior else None
        return plot_weights(self.title, unit, names, self.coef * self._deviations, intervals)

    def notes(self) -> list[str]:
        """What a reader of the fit should know."""
        data, found = self.data, []
        if self.request.method is LOGISTIC:
            found.append(f"Note: {data.target!r} is yes or no, so the weights are of the log odds of yes, or 1.")
        elif data.yes_or_no:
            found.append(
                f"Note: {data.target!r} is yes or no, so this is a linear probability model. "
                f"Its predictions can be below 0 or above 1, unlike those of --model {LOGISTIC.option}."
            )
        elif np.ptp(data.y) == 0:
            found.append(f"Warning: {data.target!r} is the same in every row, so there is nothing to learn from.")
        if self.posterior and 0 < self.posterior.sigma < EXACT_FIT * data.y.std() and np.ptp(data.y):
            found.append(
                f"Warning: the columns give {data.target!r} exactly, so the intervals allow for no noise. "
                "Look for copied rows, or a column that was computed from the target."
            )
        given = self.request.directions
        if self.request.method.directed and not isinstance(given, str) and any(given):
            with one_blas_thread():
                free = posterior(self._folds.whole, None)
            found += contradictions(data.names, np.array(given), self.coef, free.intervals())
        if self.posterior and self.posterior.undetermined.any():
            constant = listed(data.names, self.posterior.undetermined)
            found.append(
                f"Note: the weight is 0, and its error unknown, for {constant}, which is the same in every row."
            )
        if data.group_warning:
            found.append(f"Warning: {data.group_warning}.")
        if self.posterior and (data.group_warning or data.groups is not None):
            found.append(
                f"Warning: {BAYESIAN.option} takes every row as independent. "
                "With rows that belong together, it shrinks too little and its intervals are too narrow."
            )
        return found


def compare(data: Observations, request: FitRequest) -> dict[str, Score]:
    """The cross-validated errors of STEW and its rivals, and of the `request` where it may be none of them."""
    if len(data.y) < 3:
        raise Refusal("comparing methods needs at least 3 rows")
    method, logistic = request.method, request.method is LOGISTIC
    compared = logistic or ("fit" in method.compared_in and not (method.slow and len(data.names) > MANY_COLUMNS))
    apart = request.alpha is not None or not compared
    others = {"this fit": lambda folds, directions: request.fit(folds, directions).fit} if apart else None
    with one_blas_thread(), progress("Cross-validating", 100) as advance:
        return (cross_validated_log_losses if logistic else cross_validated_errors)(
            data.X, data.y, request.directions, lambda share: advance(100 * share), others, data.groups, data.weights
        )


def one_blas_thread() -> threadpool_limits:
    """BLAS threads wait for each other by spinning, which is many times slower once other programs use the cores."""
    return threadpool_limits(1, user_api="blas")


def _counted(training_sets: Iterable[TrainingSet], count: Callable[[], object]) -> Iterator[TrainingSet]:
    for training_set in training_sets:
        yield training_set
        count()
