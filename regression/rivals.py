"""STEW beside its rivals: each tuned by squared error on the same folds, then scored on rows that it never saw."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from regression.errors import Refusal
from regression.inputs.directions import DEFAULT_DIRECTIONS, Directions, is_learned, resolve_directions
from regression.inputs.labels import check_row_labels, column_names
from regression.inputs.sparse import as_dense
from regression.inputs.weights import as_counts, checked_weights
from regression.methods import LOGISTIC, ComparedMethod, compared_in
from regression.solvers.folds import assign_folds, number_groups, splits
from regression.solvers.lasso import NetPenalty, lasso_paths
from regression.solvers.least_squares import Array, Rows, Signs, StackedProblems
from regression.solvers.logistic import LogisticPenalty, check_size
from regression.solvers.tuning import Fit, Folds, PathSolver, TrainingSet, TunedPath

ENOUGH_TEST_ROWS = 100_000
MANY_COLUMNS = 100

Fitter = Callable[[Folds, Signs], Fit]  # from a training set's folds and directions


class Score(NamedTuple):
    """A method's loss on held-out rows.

    Attributes:
        mean: The mean loss.
        std_error: The standard error of that mean.
    """

    mean: float
    std_error: float

    @classmethod
    def of(cls, losses: Array, groups: ArrayLike | None = None, weights: Array | None = None) -> "Score":
        """Summarize some losses.

        Args:
            losses: The loss of each row.
            groups: A label for each row. The standard error then takes only the groups to be independent.
            weights: The relative weight of each row.

        Returns:
            Their mean and its standard error.
        """
        relative = np.ones(len(losses)) if weights is None else weights / weights.mean()
        mean = (relative * losses).mean()
        largest = losses.max() or 1.0  # squares of squared errors could overflow
        totals = relative * (losses - mean) / largest
        if groups is not None:
            totals = np.bincount(number_groups(groups, len(losses))[1], totals)
        # var(mean) = G / (G - 1) * sum_g (the group's summed deviations)^2 / n^2
        spread = math.sqrt(len(totals) / (len(totals) - 1) * (totals @ totals))
        return cls(float(mean), float(largest * spread / len(losses)))


class TunedFit(NamedTuple):
    fit: Fit
    alpha: float | None  # None for a method that has no penalty
    path: TunedPath | None = None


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
                fits[method.name] = TunedFit(best.chosen, float(best.alphas[best.best]), best)
        results.append(fits)
    return results


def fit_logistic(folds: Folds, directions: Signs, alpha: float | None = None) -> TunedFit:
    """Logistic STEW on outcomes of 0 and 1. An `alpha` takes the place of the tuning."""
    check_size(folds.data.X)
    penalty = LogisticPenalty(directions)
    if alpha is not None:
        _, coefs, intercepts = penalty.path(folds.data, folds.whole, np.array([alpha], float))
        return TunedFit(Fit(coefs[0], float(intercepts[0])), alpha)
    path = penalty.tune(folds, None)
    return TunedFit(path.chosen, float(path.alphas[path.best]), path)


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
    others: Mapping[str, Fitter] | None = None,
    groups: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> dict[str, Score]:
    """Compare STEW with its rivals, by their mean squared errors on rows that they have not seen.

    All methods share the default folds of `STEWCV`. Each fold imputes missing values, scales, finds directions and
    tunes penalties on its training rows alone, so the errors are those of the whole procedure.

    Large tables take less than the whole: only as many folds are scored as give 100,000 test rows, and past 100
    columns the two slowest methods, STEW with q = 1 and the elastic net, are left out.

    Args:
        X: The predictors, of shape (rows, columns). They may hold NaN.
        y: The target of each row.
        directions: As for `STEW`. Bayesian STEW gets them only if they are given, not learned.
        advance: Called with shares of the work, which add up to 1.
        others: Further methods by name. Each gets the training rows' `Folds` and directions, and returns its weights
            and intercept.
        groups: A label for each row. Rows with one label stay together in the outer and the inner folds, and the
            standard errors are then over groups.
        weights: Relative weights of the rows, as a survey's are. They weigh both the fits and the errors.

    Returns:
        Each method's score, by name. `"mean only"` predicts the training rows' mean, as a baseline.

    Examples:
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(20, 3))
        >>> y = X @ [1.0, 1.2, -0.8] + rng.normal(size=20)
        >>> scores = cross_validated_errors(X, y)
        >>> round(scores["mean only"].mean, 1), round(scores["equal weights"].mean, 1)
        (5.7, 1.3)
    """

    def fit_all(folds: Folds, given: Signs) -> dict[str, Fit]:
        p = folds.data.X.shape[1]
        methods = [method for method in compared_in("fit") if p <= MANY_COLUMNS or not method.slow]
        fits = {name: other(folds, given) for name, other in (others or {}).items()}
        (tuned,) = fit_methods(folds, methods, [given], tolerance=1e-6 if p <= MANY_COLUMNS else 1e-4)
        fits |= {name: each.fit for name, each in tuned.items()}
        return fits | {"mean only": Fit(np.zeros(p), folds.whole.centre[0, -1])}

    data = _checked(X, y, groups, weights)
    return _held_out(data, column_names(X), directions, fit_all, lambda fitted, y: (fitted - y) ** 2, advance)


def cross_validated_log_losses(
    X: Array,
    y: Array,
    directions: Directions | None = None,
    advance: Callable[[float], object] = lambda share: None,
    others: Mapping[str, Fitter] | None = None,
    groups: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> dict[str, Score]:
    """Compare logistic STEW with simpler models, by their log-losses on rows that they have not seen.

    Args:
        X: The predictors, of shape (rows, columns). They may hold NaN.
        y: The outcome of each row, 0 or 1.
        directions: As for `LogisticSTEW`.
        advance: As for `cross_validated_errors`.
        others: As for `cross_validated_errors`.
        groups: As for `cross_validated_errors`.
        weights: As for `cross_validated_errors`.

    Returns:
        Each method's score, by name. `"share only"` predicts the training rows' share of 1, with half a case of each
            outcome added. All methods do so in a fold that trains on one outcome.
    """
    fitters = {**(others or {}), LOGISTIC.name: lambda folds, given: fit_logistic(folds, given).fit}
    data, names = _checked(X, y, groups, weights), column_names(X)
    if not np.isin(data.y, (0, 1)).all():
        raise Refusal("the outcomes must be 0 or 1")
    none = np.zeros(data.X.shape[1])
    if is_learned(directions) or np.any(resolve_directions(directions, len(none), [], names)):
        fitters["equal weights"] = lambda folds, given: fit_logistic(folds, given, np.inf).fit
        fitters["no directions"] = lambda folds, _: fit_logistic(folds, none).fit

    def fit_all(folds: Folds, given: Signs) -> dict[str, Fit]:
        rows, share = folds.whole.count[0], folds.whole.centre[0, -1]
        baseline = Fit(none, math.log((rows * share + 0.5) / (rows * (1 - share) + 0.5)))
        fits = {name: fit(folds, given) if np.ptp(folds.data.y) else baseline for name, fit in fitters.items()}
        return fits | {"share only": baseline}

    def log_loss(log_odds: Array, y: Array) -> Array:
        return np.logaddexp(0, (1 - 2 * y) * log_odds)

    return _held_out(data, names, directions, fit_all, log_loss, advance)


def _checked(X: Array, y: Array, groups: ArrayLike | None, weights: ArrayLike | None) -> TrainingSet:
    check_row_labels(X, y=y, groups=groups, weights=weights)
    if not _need_no_checks(X, y):
        from sklearn.utils import check_X_y  # which takes longer to import than a small table takes to fit

        X, y = check_X_y(
            as_dense(X), y, dtype=np.float64, y_numeric=True, ensure_all_finite="allow-nan", ensure_min_samples=3
        )
    group_of = None if groups is None else number_groups(groups, len(y))[1]
    counts = None if weights is None else as_counts(checked_weights(weights, len(y)))
    data = TrainingSet(X, y.astype(np.float64), group_of, counts).counted()
    if data.groups is not None and len(np.unique(data.groups)) < 3:
        raise Refusal("comparing methods needs at least 3 groups")
    return data


def _need_no_checks(X: Array, y: Array) -> bool:
    """Whether they are arrays of doubles, of shapes that match, with at least 3 rows and nothing infinite."""
    if not all(type(each) is np.ndarray and each.dtype == np.float64 for each in (X, y)):
        return False
    has_shape = X.ndim == 2 and y.shape == X.shape[:1] and len(y) >= 3 and X.size > 0
    return has_shape and bool(np.isfinite(y).all()) and not np.isinf(X).any()


def _held_out(
    data: TrainingSet,
    names: list[str] | None,
    directions: Directions | None,
    fit_all: Callable[[Folds, Signs], dict[str, Fit]],
    loss: Callable[[Array, Array], Array],
    advance: Callable[[float], object],
) -> dict[str, Score]:
    """The outer folds. `loss` takes the values of a linear model, and the targets."""
    fold_of = assign_folds(data.X, data.y, data.groups)
    sizes = np.bincount(fold_of)
    enough = 1 + int(np.count_nonzero(sizes.cumsum() < ENOUGH_TEST_ROWS))
    scored = min(len(sizes), enough if data.groups is None else max(enough, 2))  # one fold may be one group
    losses = defaultdict(list)
    tested: list[Rows] = []
    for train, test in islice(splits(fold_of), scored):
        if len(train) < 2:
            raise Refusal("comparing methods needs at least 3 distinct rows")
        tested.append(test)
        X, y, groups, weights = data.part(train)
        weights = None if weights is None else as_counts(weights)
        X_test = impute_means(data.X[test], X, weights)
        folds = Folds(impute_means(X, weights=weights), y, groups=groups, weights=weights)
        given = resolve_directions(directions, X.shape[1], folds.training_sets(), names)
        for name, (coef, intercept) in fit_all(folds, given).items():
            losses[name].append(loss(X_test @ coef + intercept, data.y[test]))
        advance(1 / scored)
    rows = np.concatenate(tested)
    groups = None if data.groups is None else data.groups[rows]
    weights = None if data.weights is None else data.weights[rows]
    return {name: Score.of(np.concatenate(parts), groups, weights) for name, parts in losses.items()}


def impute_means(X: Array, known: Array | None = None, weights: Array | None = None) -> Array:
    """X with each NaN replaced by its column's mean in `known` (X by default), or by 0 where that has no values."""
    missing = np.isnan(X)
    if not missing.any():
        return X
    known = X if known is None else known
    present = ~np.isnan(known)
    if weights is None:
        totals, counts = known.sum(axis=0, where=present), present.sum(axis=0)
    else:
        totals, counts = (known * weights[:, None]).sum(axis=0, where=present), weights @ present
    return np.where(missing, totals / np.where(counts > 0, counts, 1), X)
