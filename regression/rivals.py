"""STEW beside its rivals: each tuned by squared error on the same folds, then scored on rows that it never saw."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_X_y

from regression.errors import Refusal
from regression.inputs.directions import DEFAULT_DIRECTIONS, Directions, resolve_directions
from regression.inputs.labels import check_row_labels, column_names
from regression.inputs.sparse import as_dense
from regression.methods import ComparedMethod, compared_in
from regression.solvers.folds import assign_folds, number_groups, splits
from regression.solvers.lasso import NetPenalty, lasso_paths
from regression.solvers.least_squares import Array, Rows, Signs, StackedProblems
from regression.solvers.tuning import Fit, Folds, PathSolver, TunedPath

ENOUGH_TEST_ROWS = 100_000
MANY_COLUMNS = 100


class Score(NamedTuple):
    """The mean loss on held-out rows, and its standard error."""

    mean: float
    std_error: float

    @classmethod
    def of(cls, losses: Array, groups: ArrayLike | None = None) -> "Score":
        """With a label for each loss, the standard error takes only the groups to be independent."""
        largest = losses.max() or 1.0  # squares of squared errors could overflow
        totals = (losses - losses.mean()) / largest
        if groups is not None:
            totals = np.bincount(number_groups(groups, len(losses))[1], totals)
        # var(mean) = G / (G - 1) * sum_g (the group's summed deviations)^2 / n^2
        spread = math.sqrt(len(totals) / (len(totals) - 1) * (totals @ totals))
        return cls(float(losses.mean()), float(largest * spread / len(losses)))


class TunedFit(NamedTuple):
    fit: Fit
    alpha: float | None  # None for a method that has no penalty


def fit_methods(
    folds: Folds,
    methods: Sequence[ComparedMethod],
    directions: Sequence[Signs],
    tolerance: float = 1e-4,
    alpha: float | None = None,
    advance: Callable[[], object] = lambda: None,
) -> list[dict[str, TunedFit]]:
    """The methods' fits, by name, for each set of directions (see `StackedProblems.directions`).

    `tolerance` is that of `lasso_paths`: keep it well below the share of y's variance that is noise. An `alpha` takes
    the place of the tuning. `advance` is called whenever a solver returns.
    """
    paths_of = [{method: method.paths(given) for method in methods if method.paths} for given in directions]
    wanted = [path for by_method in paths_of for paths in by_method.values() for path in paths]
    tuned = _tune_paths(folds, wanted, tolerance, alpha, advance)
    results = []
    for given, by_method in zip(directions, paths_of, strict=True):
        fits = {}
        for method in methods:
            if method.weights:
                coef, intercept = folds.whole.in_original_units(method.weights(folds.whole, given)[0])
                fits[method.name] = TunedFit(Fit(coef, float(intercept)), None)
            else:
                best = min((tuned[path] for path in by_method[method]), key=lambda path: path.errors.min())
                fits[method.name] = TunedFit(best.chosen, float(best.alphas[best.best]))
        results.append(fits)
    return results


def _tune_paths(
    folds: Folds,
    paths: Sequence[PathSolver | NetPenalty],
    tolerance: float,
    alpha: float | None,
    advance: Callable[[], object],
) -> dict[PathSolver | NetPenalty, TunedPath]:
    """A path that is listed twice, as ridge's is, is solved once. The lasso's relatives share one pass of the folds."""

    def tune(solver: PathSolver, grid_shape: tuple[int, ...]) -> TunedPath:
        def solve(problems: StackedProblems, alphas: Array | None) -> tuple[Array, Array]:
            solved = solver(problems, alphas)
            advance()
            return solved

        return folds.tune(solve, None if alpha is None else np.full(grid_shape, alpha, float))

    distinct = dict.fromkeys(paths)
    tuned: dict[PathSolver | NetPenalty, TunedPath] = {}
    for path in distinct:
        if not isinstance(path, NetPenalty):
            tuned[path] = tune(path, grid_shape=(1,))
    if nets := [path for path in distinct if isinstance(path, NetPenalty)]:
        together = tune(partial(lasso_paths, nets=nets, tolerance=tolerance), grid_shape=(len(nets), 1))
        for index, net in enumerate(nets):
            tuned[net] = together.part(index)
    return tuned


def cross_validated_errors(
    X: Array,
    y: Array,
    directions: Directions = DEFAULT_DIRECTIONS,
    advance: Callable[[float], object] = lambda share: None,
    others: Mapping[str, Callable[[Folds, Signs], Fit]] | None = None,
    groups: ArrayLike | None = None,
) -> dict[str, Score]:
    """Each method's mean squared error on rows that it has not seen, by name.

    All methods share the default folds of `STEWCV`. Each fold imputes the NaNs of X, scales, finds directions and
    tunes penalties on its training rows alone, so the errors are those of the whole procedure. "mean only" predicts
    the training rows' mean, as a baseline. `advance` is called with shares of the work, which add up to 1. `others`
    adds methods by name: each gets the training rows' `Folds` and directions. Rows with one label in `groups` stay
    together in the outer and the inner folds, and the standard errors are then over groups.

    Large tables take less than the whole: only as many folds are scored as give `ENOUGH_TEST_ROWS`, and past
    `MANY_COLUMNS` the two slowest methods, STEW with q = 1 and the elastic net, are left out.
    """
    check_row_labels(X, y=y, groups=groups)
    names = column_names(X)
    X, y = check_X_y(
        as_dense(X), y, dtype=np.float64, y_numeric=True, ensure_all_finite="allow-nan", ensure_min_samples=3
    )
    y = y.astype(np.float64)
    group_of = None if groups is None else number_groups(groups, len(y))[1]
    if group_of is not None and group_of.max() < 2:
        raise Refusal("comparing methods needs at least 3 groups")
    few_columns = X.shape[1] <= MANY_COLUMNS
    methods = [method for method in compared_in("fit") if few_columns or not method.slow]
    fold_of = assign_folds(X, y, group_of)
    sizes = np.bincount(fold_of)
    enough = 1 + int(np.count_nonzero(sizes.cumsum() < ENOUGH_TEST_ROWS))
    scored = min(len(sizes), enough if group_of is None else max(enough, 2))  # one fold may be one group
    squares = defaultdict(list)
    tested: list[Rows] = []
    for train, test in islice(splits(fold_of), scored):
        if len(train) < 2:
            raise Refusal("comparing methods needs at least 3 distinct rows")
        tested.append(test)
        X_train, y_train = X[train], y[train]
        X_test = impute_means(X[test], X_train)
        folds = Folds(impute_means(X_train), y_train, groups=None if group_of is None else group_of[train])
        given = resolve_directions(directions, X.shape[1], folds.training_sets(), names)
        fits = {name: other(folds, given) for name, other in (others or {}).items()}
        (tuned,) = fit_methods(folds, methods, [given], tolerance=1e-6 if few_columns else 1e-4)
        fits |= {name: each.fit for name, each in tuned.items()}
        fits["mean only"] = Fit(np.zeros(X.shape[1]), y_train.mean())
        for name, (coef, intercept) in fits.items():
            squares[name].append((X_test @ coef + intercept - y[test]) ** 2)
        advance(1 / scored)
    tested_groups = None if group_of is None else group_of[np.concatenate(tested)]
    return {name: Score.of(np.concatenate(errors), tested_groups) for name, errors in squares.items()}


def impute_means(X: Array, known: Array | None = None) -> Array:
    """X with each NaN replaced by its column's mean in `known` (X by default), or by 0 where that has no values."""
    missing = np.isnan(X)
    if not missing.any():
        return X
    known = X if known is None else known
    present = ~np.isnan(known)
    return np.where(missing, known.sum(axis=0, where=present) / np.maximum(present.sum(axis=0), 1), X)
