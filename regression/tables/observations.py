"""The observations in a user's table: the rows and columns that a fit uses, and those that it leaves out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from regression.categories import MAX_LEVELS
from regression.errors import Refusal
from regression.inputs.weights import as_counts
from regression.tables.format import DEFAULT_FORMAT, TableFormat
from regression.tables.groups import group_numbers, warn_of_groups
from regression.tables.reading import (
    FilePath,
    check_complete,
    check_magnitudes,
    count_missing,
    load_table,
    reading,
    to_matrix,
)
from regression.tables.reading.cells import refuse_cell


@dataclass(frozen=True)
class Observations:
    target: str
    predictors: list[str]  # the table's columns
    levels: dict[str, list[str]]  # of those that are categories
    names: list[str]  # the columns of X
    X: NDArray[np.float64]  # NaN where a cell is missing
    y: NDArray[np.float64]
    groups: NDArray[np.intp] | None  # rows with the same number belong together
    group_warning: str | None  # if no groups were given, and the rows seem to have some
    weights: NDArray[np.float64] | None  # above 0, and adding up to the effective number of rows
    dropped_rows: int  # for want of a target
    weightless_rows: int  # left out for a weight of 0
    missing_cells: dict[str, int]  # by column
    left_out: dict[str, str]  # columns that were not asked for by name and cannot be used, with the reasons

    @property
    def yes_or_no(self) -> bool:
        return np.array_equal(np.unique(self.y), [0, 1])


def load_observations(
    path: FilePath,
    target: str,
    predictors: Sequence[str] | None = None,
    *,
    categories: Sequence[str] = (),
    groups: str | None = None,
    weights: str | None = None,
    format: TableFormat = DEFAULT_FORMAT,
) -> Observations:
    """Predict `target` from `predictors`, by default all the other columns but those of the `groups` and `weights`."""
    grouping = [] if groups is None else [groups]
    weighting = [] if weights is None else [weights]
    table = load_table(
        path,
        [target, *grouping, *weighting, *(predictors or ())],
        others=not predictors,
        numbers=[target, *weighting],
        categories=[*grouping, *categories],
        format=format,
    )
    known = table.frame.iloc[:, 0].notna()
    rows = table.frame if known.all() else table.frame[known]
    with reading(path):
        counts = None
        if weighting and len(rows):
            counts = _counts(rows.iloc[:, 1 + len(grouping)])
            rows, counts = rows[counts > 0], counts[counts > 0]
        response, frame = rows.iloc[:, 0], rows.iloc[:, 1 + len(grouping) + len(weighting) :]
        if len(rows) < 2:
            raise Refusal(f"a fit needs at least 2 rows with a value of {response.name!r}, not {len(rows)}")
        left_out = {}
        for name, column in frame.items():
            reason = None if predictors else _why_useless(column, is_category=name in table.categories)
            if reason:
                left_out[str(name)] = reason
        if left_out and len(left_out) == frame.shape[1]:
            raise Refusal(f"it has no column to predict from. {describe_left_out(left_out)}")
        unused = table.unused | {name: frame[name] for name in left_out}
        frame = table.settle_levels(frame.drop(columns=list(left_out)))
        check_magnitudes(rows)
        X, names, levels = to_matrix(frame)
        numbers = group_numbers(table.settle_levels(rows.iloc[:, [1]]).iloc[:, 0]) if grouping else None
    return Observations(
        target=str(response.name),
        predictors=list(frame),
        levels=levels,
        names=names,
        X=X,
        y=response.to_numpy(),
        groups=numbers,
        group_warning=None if grouping else warn_of_groups(frame, unused),
        weights=counts,
        dropped_rows=int((~known).sum()),
        weightless_rows=int(known.sum()) - len(rows),
        missing_cells=count_missing(frame),
        left_out=left_out,
    )


def describe_left_out(left_out: dict[str, str]) -> str:
    return f"Left out: {', '.join(f'{name} ({reason})' for name, reason in left_out.items())}."


def _counts(weights: pd.Series) -> NDArray[np.float64]:
    check_complete(weights.to_frame(), ", and --weights needs one in every row: give 0 to leave a row out")
    if (negative := weights.to_numpy() < 0).any():
        raise refuse_cell(weights, negative, "is negative, and a weight must be 0 or more")
    if not weights.any():
        raise Refusal(f"the weights in column {weights.name!r} are all zero")
    counts = as_counts(weights.to_numpy())
    if counts.sum() < 2:
        raise Refusal(f"a fit needs 2 rows, and the weights in {weights.name!r} leave the worth of {counts.sum():.3g}")
    return counts


def _why_useless(column: pd.Series, is_category: bool) -> str | None:
    if column.dtype.kind == "f":
        return "empty" if np.isnan(column.to_numpy()).all() else None
    levels = column.nunique()
    if not levels:
        return "empty"
    if is_category:
        return None
    if levels > max(len(column) // 2, 5):
        return f"labels of single rows: {levels:,} different texts in {len(column):,} rows"
    if levels > MAX_LEVELS:
        return f"{levels:,} levels, and a category has at most {MAX_LEVELS:,}"
    return None
