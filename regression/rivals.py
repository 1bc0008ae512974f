"""STEW beside its rivals: each tuned by squared error on the same folds, then scored on rows that it never saw."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
from sklearn.utils import check_X_y

from regression.directions import Directions, resolve_directions
from regression.fused import fused_path
from regression.lasso import Net, lasso_paths
from regression.least_squares import Array
from regression.quadratic import equal_weights, ridge_path, stew_path
from regression.tuning import FOLDS, Fit, Folds, interleaved_folds

# Of the elastic net, beside ridge's 0 and the lasso's 1.
MIXINGS = (0.25, 0.5, 0.75)
ENOUGH_TEST_ROWS = 100_000
MANY_COLUMNS = 100


class Score(NamedTuple):
    """The mean loss on held-out rows, and its standard error."""

    mean: float
    std_error: float

    @classmethod
    def of(cls, losses: Array) -> "Score":
        largest = losses.max() or 1.0  # squares of squared errors could overflow
        return cls(float(losses.mean()), float(largest * (losses / largest).std(ddof=1) / len(losses) ** 0.5))


def fit_methods(
    folds: Folds, directions: Sequence[Array | None], elastic_net: bool = True, tolerance: float = 1e-4
) -> list[dict[str, Fit]]:
    """Every method's tuned fit, by name, for each set of directions (see `Problems.directions`).

    Ridge, the lasso and the elastic net need no directions, so they are fitted once. `tolerance` is that of
    `lasso_paths`: keep it well below the share of y's variance that is noise.
    """
    free = [Net(mixing) for mixing in (1.0, *(MIXINGS if elastic_net else ()))]
    nets = free + [Net(1.0, True, given) for given in directions]
    paths = folds.tune(partial(lasso_paths, nets=nets, tolerance=tolerance))
    ridge = folds.tune(ridge_path)
    undirected = {"ridge": ridge.chosen, "lasso": paths.part(0).chosen}
    if elastic_net:
        candidates = [*map(paths.part, range(len(free))), ridge]
        undirected["elastic net"] = min(candidates, key=lambda path: path.errors.min()).chosen
    fits = []
    for index, given in enumerate(directions, start=len(free)):
        coef, intercept = folds.whole.in_original_units(equal_weights(folds.whole, given)[0])
        fits.append(
            {
                "STEW": folds.tune(partial(stew_path, directions=given)).chosen,
                "equal weights": Fit(coef, float(intercept)),
                **undirected,
                "non-negative lasso": paths.part(index).chosen,
            }
        )
    return fits


def cross_validated_errors(
    X: Array,
    y: Array,
    directions: Directions = "correlation",
    advance: Callable[[float], object] = lambda share: None,
    others: Mapping[str, Callable[[Folds, Array | None], Fit]] | None = None,
) -> dict[str, Score]:
    """Each method's mean squared error on rows that it has not seen, by name.

    All methods share the min(10, n) folds of `STEWCV`. Each fold imputes the NaNs of X, scales, finds directions and
    tunes penalties on its training rows alone, so the errors are those of the whole procedure. "mean only" predicts
    the training rows' mean, as a baseline. `advance` is called with shares of the work, which add up to 1. `others`
    adds methods by name: each gets the training rows' `Folds` and directions.

    Large tables take less than the whole: only as many folds are scored as give `ENOUGH_TEST_ROWS`, and past
    `MANY_COLUMNS` the two slowest methods, STEW with q = 1 and the elastic net, are left out.
    """
    X, y = check_X_y(X, y, dtype=np.float64, y_numeric=True, ensure_all_finite="allow-nan", ensure_min_samples=3)
    y = y.astype(np.float64)
    few_columns = X.shape[1] <= MANY_COLUMNS
    scored = min(FOLDS, len(y), math.ceil(FOLDS * ENOUGH_TEST_ROWS / len(y)))
    squares = defaultdict(list)
    for train, test in islice(interleaved_folds(len(y)), scored):
        X_train, y_train = X[train], y[train]
        X_test = impute_means(X[test], X_train)
        folds = Folds(impute_means(X_train), y_train)
        given = resolve_directions(directions, X.shape[1], folds.training_sets())
        (fits,) = fit_methods(folds, [given], elastic_net=few_columns, tolerance=1e-6 if few_columns else 1e-4)
        if few_columns:
            fused = folds.tune(partial(fused_path, directions=given)).chosen
            fits = {"STEW": fits["STEW"], "STEW, q = 1": fused, **fits}
        fits = {name: method(folds, given) for name, method in (others or {}).items()} | fits
        fits["mean only"] = Fit(np.zeros(X.shape[1]), y_train.mean())
        for name, (coef, intercept) in fits.items():
            squares[name].append((X_test @ coef + intercept - y[test]) ** 2)
        advance(1 / scored)
    return {name: Score.of(np.concatenate(errors)) for name, errors in squares.items()}


def impute_means(X: Array, known: Array | None = None) -> Array:
    """X with each NaN replaced by its column's mean in `known` (X by default), or by 0 where that has no values."""
    missing = np.isnan(X)
    if not missing.any():
        return X
    known = X if known is None else known
    present = ~np.isnan(known)
    return np.where(missing, known.sum(axis=0, where=present) / np.maximum(present.sum(axis=0), 1), X)
