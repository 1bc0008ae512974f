"""The one rule for folds: they follow from what the rows hold, not from where they stand.

The rows are ranked by y, and among equals by a weighted sum of their standardized columns. Neither depends on the
order of the rows or columns, nor on their units and signs. The ranks are then shuffled and dealt out. Dealing them
unshuffled would give every fold the same spread of y, which makes the held-out error too small.

Identical rows may be copies, so they share a fold. The exception is a table so coarse that rows coincide by chance,
such as a few yes/no columns. Holding out every case of one outcome would there make any model look useless.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from regression.errors import Refusal
from regression.least_squares import BLOCK_CELLS, EPSILON, Array, Rows, quiet_overflow

FOLDS = 10
SAME_SUM = 1e-13  # weighted sums this close are those of identical rows
TIE_BREAK = 1e-9  # far above `SAME_SUM`, and far below any real difference
NO_SKEW = 1e-7


class _Ranking(NamedTuple):
    ranks: Rows  # each row's place among the distinct rows
    distinct: int
    shuffler: np.random.Generator  # seeded by the data, so that no one shuffle serves all tables of a size
    patterns: Rows | None  # a number for each distinct row of X, if y has so few values that rows may meet by chance


def assign_folds(X: Array, y: Array, groups: ArrayLike | None = None, folds: int = FOLDS) -> Rows:
    """Each row's fold, from 0. X may hold NaN. Rows with one label in `groups` share a fold.

    There are fewer than `folds` if there are fewer distinct rows, or groups.
    """
    ranking = _rank_rows(X, y)
    if groups is not None:
        return _deal_groups(ranking, number_groups(groups, len(y))[1], folds)
    places = ranking.shuffler.permutation(ranking.distinct)[ranking.ranks]
    return _deal(places, ranking.distinct, ranking.patterns, folds)


def assign_set_folds(
    X: Array, chosen: Array, member: Rows, groups: ArrayLike | None = None, folds: int = FOLDS
) -> Rows:
    """Each choice set's fold. `member` is each row's set, from 0, and `groups` has a label for each row."""
    row_of_set = np.empty(member.max() + 1, np.intp)
    row_of_set[member] = np.arange(len(member))
    other = X[row_of_set[member]]
    varies = ((other != X) & ~(np.isnan(X) & np.isnan(other))).any(axis=0)
    ranking = _rank_rows(X[:, varies], np.asarray(chosen, np.float64))
    if groups is not None:
        labels, group_of = number_groups(groups, len(member))
        if (astray := group_of != group_of[row_of_set[member]]).any():
            raise Refusal(f"a choice set must lie in one group, but one lies partly in {labels[group_of[astray][0]]}")
        return _deal_groups(ranking, group_of, folds)[row_of_set]
    contents, places = np.unique(_contents(ranking.ranks, member, ranking.shuffler), return_inverse=True)
    patterns = None
    if ranking.patterns is not None:
        patterns = np.unique(_contents(ranking.patterns, member, ranking.shuffler), return_inverse=True)[1]
    return _deal(places, len(contents), patterns, folds)


def splits(fold_of: Rows) -> Iterator[tuple[Rows, Rows]]:
    """The training and the held-out places of each fold."""
    for fold in range(fold_of.max() + 1):
        held = fold_of == fold
        yield np.flatnonzero(~held), np.flatnonzero(held)


def number_groups(groups: ArrayLike, rows: int) -> tuple[NDArray[Any], Rows]:
    """The sorted labels, and each row's place among them."""
    labels = np.asarray(groups)
    if labels.shape not in ((rows,), (rows, 1)):
        raise Refusal(f"groups must have one label for each of the {rows} rows, not shape {labels.shape}")
    try:
        if (labels != labels).any():
            raise Refusal("groups has a missing label")
        return np.unique(labels.ravel(), return_inverse=True)
    except TypeError as error:
        raise Refusal("groups has a missing label, or mixes numbers with text") from error


def _deal(places: Rows, distinct: int, patterns: Rows | None, folds: int) -> Rows:
    """Folds for cases in shuffled `places`, where identical cases have one place."""
    if distinct == 1 or (distinct < len(places) and patterns is not None and _meet_by_chance(places, patterns)):
        # Shuffling again keeps the copies of a case from being spread more evenly than chance would.
        order = np.argsort(places)
        places[order] = np.random.default_rng(np.bincount(places)[:FOLDS]).permutation(len(places))
    places %= folds
    return places


def _meet_by_chance(places: Rows, patterns: Rows) -> bool:
    """Whether most cases have predictors that also occur with another outcome."""
    pattern_of_place = np.empty(places.max() + 1, np.intp)
    pattern_of_place[places] = patterns
    outcomes = np.bincount(pattern_of_place)
    return 2 * np.count_nonzero(outcomes[patterns] > 1) > len(patterns)


def _deal_groups(ranking: _Ranking, group_of: Rows, folds: int) -> Rows:
    """Each row's fold. The groups are dealt by size, so that the folds are about equally large."""
    sizes = np.bincount(group_of)
    if len(sizes) < 2:
        raise Refusal("cross-validation needs at least 2 groups")
    fold_of_group = np.empty(len(sizes), np.intp)
    order = np.lexsort((_contents(ranking.ranks, group_of, ranking.shuffler), -sizes))
    fold_of_group[order] = np.arange(len(sizes)) % folds
    return fold_of_group[group_of]


def _contents(ranks: Rows, member: Rows, shuffler: np.random.Generator) -> NDArray[np.uint64]:
    """A random number for each collection of rows, which is the same for collections of the same ranks."""
    totals = np.zeros(member.max() + 1, np.uint64)
    np.add.at(totals, member, shuffler.bit_generator.random_raw(ranks.max() + 1)[ranks])
    return totals


@quiet_overflow
def _rank_rows(X: Array, y: Array) -> _Ranking:
    n = len(y)
    order = y.argsort()
    rising = y[order]
    steps = rising[1:] - rising[:-1] > 16 * EPSILON * max(-rising[0], rising[-1])
    levels = 1 + np.count_nonzero(steps)
    skew = _skew(rising) if levels > 1 else 0.0
    del rising
    patterns = None
    if levels == n and abs(skew) > NO_SKEW:
        ranks, distinct = np.empty(n, np.intp), n
        ranks[order] = np.arange(n)
    else:
        level_of = _number_runs(order, steps)
        # Ranks of y serve as well as y, and have no outliers.
        target = level_of - level_of.sum() / n
        target /= levels
        sums = _weighted_sums(X, target)
        if abs(skew) <= NO_SKEW:
            skew = _skew(target + sums)
        pattern_of, pattern_count = _number_values(sums, SAME_SUM)
        ranks, distinct = _number_values(level_of * pattern_count + pattern_of, 0)
        patterns = pattern_of if 2 * levels <= distinct else None
    if skew < -NO_SKEW:  # -y has the ranks of y, backward
        np.subtract(distinct - 1, ranks, out=ranks)
    return _Ranking(ranks, distinct, np.random.default_rng(int(100 * np.pi * abs(skew))), patterns)


def _skew(values: Array) -> float:
    deviations = values - values.sum() / len(values)
    squares = deviations * deviations
    cubed_spread = (squares.sum() / len(values)) ** 1.5
    return float(squares @ deviations / len(values) / cubed_spread) if 0 < cubed_spread < 1e300 else 0.0


def _number_values(values: NDArray[Any], tolerance: float) -> tuple[Rows, int]:
    """Each value's place among the distinct values, and their number."""
    order = values.argsort()
    rising = values[order]
    steps = rising[1:] - rising[:-1] > tolerance
    return _number_runs(order, steps), 1 + np.count_nonzero(steps)


def _number_runs(order: Rows, steps: NDArray[np.bool_]) -> Rows:
    numbers = np.zeros(len(order), np.intp)
    numbers[order[1:]] = steps.cumsum()
    return numbers


def _weighted_sums(X: Array, target: Array) -> Array:
    """For each row, sum_j cov(z_j, target) z_j over the standardized columns z_j. A column's units and sign cancel."""
    n = len(X)
    mean = np.ones(n) @ X / n
    if np.isnan(mean).any() and (missing := np.isnan(X)).any():
        known_mean = X.sum(axis=0, where=~missing) / np.maximum(n - missing.sum(axis=0), 1)
        return _weighted_sums(np.hstack([np.where(missing, known_mean, X), missing[:, missing.any(axis=0)]]), target)
    step = max(BLOCK_CELLS // max(X.shape[1], 1), 1)
    squares, products, totals = np.zeros((3, X.shape[1]))
    for start in range(0, n, step):
        block = X[start : start + step] - mean
        squares += np.einsum("ij,ij->j", block, block)
        products += target[start : start + step] @ block
        totals += np.ones(len(block)) @ block
    variance = squares / n - (totals / n) ** 2  # the second term is the rounding of the mean
    varies = variance > (16 * EPSILON * mean) ** 2 + 1e-6 * squares / n
    precision = varies / np.where(varies, variance, 1)
    weights = products * precision / n
    if n <= step:
        # Columns of few values often covary equally with the target, and seldom also with a wave of the first sums.
        weights += np.sin(5 * (target + block @ weights)) @ block * precision / n
    # Only rows that the table's own symmetry leaves alike are told apart by the places of the columns.
    weights += TIE_BREAK * np.sin(varies.cumsum() ** 2) * np.sqrt(precision)
    return np.concatenate([(X[start : start + step] - mean) @ weights for start in range(0, n, step)])
