"""The one rule for folds: they follow from what the rows hold, not from where they stand.

The rows are ranked by y, and among equals by a weighted sum of their standardized columns. Neither depends on the
order of the rows or columns, nor on their units and signs. The ranks are then shuffled and dealt out. Dealing them
unshuffled would give every fold the same spread of y, which makes the held-out error too small. A tall table is
spared the sorting: there, the same values are hashed to folds.

    y          3.1  0.4  3.1  9.0  2.2       (the first and third rows are identical)
    rank        2    0    2    3    1
    shuffled    0    3    0    1    2
    fold of 3   0    0    0    1    2

Identical rows may be copies, so they share a fold. The exception is a table so coarse that rows coincide by chance,
such as a few yes/no columns. Holding out every case of one outcome would there make any model look useless.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from regression.errors import Refusal
from regression.solvers._rows import describe, hash_folds, number_values, shuffled, weighted_sums
from regression.solvers.least_squares import Array, Rows

FOLDS = 10
TALL = 1000  # rows. From here on, folds drawn by chance are even enough
SAME_SUM = 3e-14  # weighted sums this close are those of identical rows
TRACE = 1e-11  # for `weighted_sums`: well above `SAME_SUM`, and far below any real difference
NO_SKEW = 1e-7
MAX_REPEATED_CELLS = 20_000_000


class _Ranking(NamedTuple):
    ranks: Rows  # each row's place among the distinct rows
    distinct: int
    seed: int  # from the data, so that no one shuffle, lucky or not, serves all tables of a size
    patterns: Rows | None  # a number for each distinct row of X, if y has so few values that rows may meet by chance


def assign_folds(X: Array, y: Array, groups: ArrayLike | None = None, folds: int = FOLDS) -> Rows:
    """Deal rows to the default folds, which follow from what the rows hold and not from their order.

    Args:
        X: The predictors, of shape (rows, columns). They may hold NaN.
        y: The target of each row.
        groups: A label for each row. Rows with one label share a fold.
        folds: The most folds. There are fewer if there are fewer distinct rows, or groups.

    Returns:
        Each row's fold, from 0.
    """
    X, y = np.asarray(X, np.float64), np.asarray(y, np.float64)
    if X.ndim != 2 or y.shape != X.shape[:1] or not len(y):
        raise Refusal(f"X must have a row for each value of y, but their shapes are {X.shape} and {y.shape}")
    if groups is not None:
        return _deal_groups(_rank_rows(X, y), number_groups(groups, len(y))[1], folds)
    if len(y) > TALL and folds <= FOLDS:
        fold_of = _hash_rows(X, y, folds)
        if fold_of is not None:
            return fold_of
    ranking = _rank_rows(X, y)
    places = shuffled(ranking.distinct, ranking.seed)[ranking.ranks]
    return _deal(places, ranking.distinct, ranking.patterns, folds)


def assign_weighted_folds(X: Array, y: Array, groups: Rows | None, weights: Array) -> tuple[Rows, Rows, Array]:
    """A row, its fold and its weight there, for each part of a row that a fold gets.

    Whole-number weights give the folds of the table with its rows repeated, which may part a row's copies. With other
    weights, or if that table would be too large, each row goes whole to the fold that it has without weights.
    """
    rows = np.arange(len(y))
    if (weights % 1).any() or weights.sum() * X.shape[1] > MAX_REPEATED_CELLS:
        return rows, assign_folds(X, y, groups), weights
    rows = rows.repeat(weights.astype(np.intp))
    copies = np.bincount(FOLDS * rows + assign_folds(X[rows], y[rows], None if groups is None else groups[rows]))
    parts = np.flatnonzero(copies)
    return parts // FOLDS, parts % FOLDS, copies[parts].astype(np.float64)


def assign_set_folds(
    X: Array, chosen: Array, member: Rows, groups: ArrayLike | None = None, folds: int = FOLDS
) -> Rows:
    """Each choice set's fold. `member` is each row's set, from 0, and `groups` has a label for each row."""
    X = np.asarray(X, np.float64)
    # Only the columns that vary within sets count: those in which a row differs from some one row of its set.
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
    # Sets of the same rows get the same random number, so sorting by it shuffles the distinct sets.
    contents, places = np.unique(_contents(ranking.ranks, member, ranking.seed), return_inverse=True)
    patterns = None
    if ranking.patterns is not None:
        patterns = np.unique(_contents(ranking.patterns, member, ranking.seed), return_inverse=True)[1]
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
    has_copies = distinct < len(places)
    if distinct == 1 or (has_copies and patterns is not None and _meet_by_chance(places, patterns)):
        # Shuffling again keeps the copies of a case from being spread more evenly than chance would.
        places[np.argsort(places)] = shuffled(len(places), seed=int(places.sum()))
    places %= folds
    return places


def _meet_by_chance(places: Rows, patterns: Rows) -> bool:
    """Whether most cases have predictors that also occur with another outcome."""
    pattern_of_place = np.empty(places.max() + 1, np.intp)
    pattern_of_place[places] = patterns
    outcomes = np.bincount(pattern_of_place)
    return bool(np.mean(outcomes[patterns] > 1) > 0.5)


def _deal_groups(ranking: _Ranking, group_of: Rows, folds: int) -> Rows:
    """Each row's fold. The groups are dealt by size, so that the folds are about equally large."""
    sizes = np.bincount(group_of)
    if len(sizes) < 2:
        raise Refusal("cross-validation needs at least 2 groups")
    fold_of_group = np.empty(len(sizes), np.intp)
    order = np.lexsort((_contents(ranking.ranks, group_of, ranking.seed), -sizes))
    fold_of_group[order] = np.arange(len(sizes)) % folds
    return fold_of_group[group_of]


def _contents(ranks: Rows, member: Rows, seed: int) -> NDArray[np.uint64]:
    """A random number for each collection of rows, which is the same for collections of the same ranks."""
    totals = np.zeros(member.max() + 1, np.uint64)
    np.add.at(totals, member, np.random.PCG64(seed).random_raw(ranks.max() + 1)[ranks])
    return totals


def _hash_rows(X: Array, y: Array, folds: int) -> Rows | None:
    """Folds by y alone, or if it has many ties by y and X. None if many rows are alike."""
    mean, spread, _ = describe(y)
    if not spread:
        return None
    if (fold_of := hash_folds(y, mean, spread, folds)) is not None:
        return fold_of
    # key = y + spread x (the row's weighted sum)
    keys = _sums(X, y, mean, spread, trace=0)
    keys *= spread
    keys += y
    mean, spread, _ = describe(keys)
    return hash_folds(keys, mean, spread, folds) if spread else None


def _rank_rows(X: Array, y: Array) -> _Ranking:
    """By y. X is read only to part the rows that tie, or to tell y from -y where y has no skew."""
    mean, spread, skew = describe(y)
    ranks, levels = number_values(y, y.argsort(), 0)
    distinct, patterns = levels, None
    if levels < len(y) or abs(skew) <= NO_SKEW:
        target = (y - mean) / (spread or np.inf)
        # Columns of few values often covary equally with y, and seldom also with a wave of the first sums.
        first = _sums(X, target, 0, 1, trace=0)
        sums = first + _sums(X, np.sin(5 * (target + first)), 0, 1, TRACE)
        if abs(skew) <= NO_SKEW:
            skew = describe(target + sums)[2]
        pattern_of, pattern_count = number_values(sums, sums.argsort(), SAME_SUM)
        # One number that sorts as the pair (rank of y, rank of the sum) does.
        pairs = ranks * float(pattern_count) + pattern_of
        ranks, distinct = number_values(pairs, pairs.argsort(), 0)
        patterns = pattern_of if 2 * levels <= distinct else None
    if skew < -NO_SKEW:  # -y has the ranks of y, backward
        ranks = distinct - 1 - ranks
    seed = int(100 * np.pi * abs(skew))  # the irrational factor keeps a round skew from lying between two seeds
    return _Ranking(ranks, distinct, seed, patterns)


def _sums(X: Array, target: Array, level: float, spread: float, trace: float) -> Array:
    """`weighted_sums`, where a missing cell counts as its column's mean, and its being missing as another column."""
    sums = weighted_sums(X, target, level, spread, trace)
    if math.isnan(sums[0]) and (missing := np.isnan(X)).any():
        means = X.sum(axis=0, where=~missing) / np.maximum(len(X) - missing.sum(axis=0), 1)
        filled = np.hstack([np.where(missing, means, X), missing[:, missing.any(axis=0)]])
        return weighted_sums(filled, target, level, spread, trace)
    return sums
