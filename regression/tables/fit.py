"""Fits to a user's table, and their cross-validated errors beside the rivals'."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from regression.errors import Refusal
from regression.inputs.directions import DEFAULT_DIRECTIONS, resolve_directions
from regression.progress import Advance, progress
from regression.rivals import MANY_COLUMNS, MIXINGS, Score, cross_validated_errors, impute_means
from regression.solvers.fused import fused_path
from regression.solvers.lasso import NetPenalty, lasso_paths
from regression.solvers.least_squares import Array, Rows, Signs, StackedProblems
from regression.solvers.quadratic import equal_weights, ridge_path, stew_path
from regression.solvers.tuning import Fit, Folds, PathSolver, TrainingSet, TunedPath
from regression.tables.observations import Observations
from regression.tables.saved_model import SavedModel

UNDIRECTED = ("ridge", "lasso", "elastic-net")


@dataclass(frozen=True)
class Method:
    model: str = "stew"
    alpha: float | None = None  # None chooses it by cross-validation
    directions: str | list[int] = DEFAULT_DIRECTIONS

    def __post_init__(self) -> None:
        if self.alpha is not None and self.model in ("equal-weights", "elastic-net"):
            raise Refusal(f"{self.model} takes no --alpha")
        if self.alpha is not None and not 0 <= self.alpha < 1e100:
            raise Refusal(f"--alpha must be from 0 to 1e100, not {self.alpha}")

    def fit(self, folds: Folds, directions: Signs, advance: Advance | None = None) -> tuple[Fit, float | None]:
        """The fit and its alpha. `advance` is called as each path is solved."""
        if self.model == "equal-weights":
            coef, intercept = folds.whole.in_original_units(equal_weights(folds.whole, directions)[0])
            return Fit(coef, float(intercept)), None
        grid = None if self.alpha is None else np.array([self.alpha])

        def tune(solver: PathSolver, grid: Array | None = None) -> TunedPath:
            def solve(problems: StackedProblems, alphas: Array | None) -> tuple[Array, Array]:
                solved = solver(problems, alphas)
                if advance is not None:
                    advance(note="paths solved")
                return solved

            return folds.tune(solve, grid)

        def net(member: NetPenalty) -> TunedPath:
            solver = partial(lasso_paths, nets=[member], tolerance=1e-8)
            return tune(solver, None if grid is None else grid[None]).part(0)

        def fused(chain: Rows | None) -> TunedPath:
            return tune(partial(fused_path, directions=directions, chain=chain), grid)

        paths: dict[str, Callable[[], TunedPath]] = {
            "stew": lambda: tune(partial(stew_path, directions=directions), grid),
            "stew-l1": lambda: fused(None),
            "total-variation": lambda: fused(np.arange(folds.X.shape[1])),
            "ridge": lambda: tune(ridge_path, grid),
            "lasso": lambda: net(NetPenalty()),
            "elastic-net": lambda: min(
                [*(net(NetPenalty(mixing)) for mixing in (1.0, *MIXINGS)), tune(ridge_path)],
                key=lambda path: path.errors.min(),
            ),
            "non-negative-lasso": lambda: net(NetPenalty(1.0, True, directions)),
        }
        path = paths[self.model]()
        return path.chosen, float(path.alphas[path.best])


def fit_observations(
    data: Observations, method: Method, missing: Iterable[str] = ()
) -> tuple[SavedModel, dict[str, int] | None]:
    """The model on all rows, and the directions if it uses any. The model keeps the marks of `missing` values."""
    X = impute_means(data.X)
    with one_blas_thread(), progress("Fitting", None) as advance:
        folds = Folds(X, data.y, groups=data.groups)
        directions = resolve_directions(method.directions, X.shape[1], _counted(folds.training_sets(), advance))
        fit, alpha = method.fit(folds, directions, advance)
        signs = folds.whole.directions(directions)[0].astype(int)
    coef, means, directed = (
        dict(zip(data.names, each.tolist(), strict=True)) for each in (fit.coef + 0.0, X.mean(axis=0), signs)
    )
    model = SavedModel(
        model=method.model,
        alpha=alpha,
        target=data.target,
        predictors=data.predictors,
        levels=data.levels,
        intercept=fit.intercept,
        coefficients=coef,
        means=means,
        missing=sorted(set(missing)),
    )
    return model, None if method.model in UNDIRECTED else directed


def compare(data: Observations, method: Method) -> dict[str, Score]:
    """The cross-validated errors of STEW and its rivals, and of `method` where it may be none of them."""
    if len(data.y) < 3:
        raise Refusal("comparing methods needs at least 3 rows")
    apart = method.alpha is not None or method.model == "total-variation" or len(data.names) > MANY_COLUMNS
    others = {"this fit": lambda folds, directions: method.fit(folds, directions)[0]} if apart else None
    with one_blas_thread(), progress("Cross-validating", 100) as advance:
        return cross_validated_errors(
            data.X, data.y, method.directions, lambda share: advance(100 * share), others, data.groups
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


def _counted(training_sets: Iterable[TrainingSet], advance: Advance) -> Iterator[TrainingSet]:
    for training_set in training_sets:
        yield training_set
        advance(note="paths solved")
