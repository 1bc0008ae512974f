"""The observations in a user's table: the rows and columns that a fit uses, and those that it leaves out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from regression.categories import MAX_LEVELS
from regression.errors import Refusal
from regression.tables.format import DEFAULT_FORMAT, TableFormat
from regression.tables.groups import group_numbers, warn_of_groups
from regression.tables.reading import FilePath, check_magnitudes, count_missing, load_table, reading, to_matrix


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
    dropped_rows: int  # for want of a target
    missing_cells: dict[str, int]  # by column
    left_out: dict[str, str]  # columns that were not asked for by name and cannot be used, with the reasons


def load_observations(
    path: FilePath,
    target: str,
    predictors: Sequence[str] | None = None,
    *,
    categories: Sequence[str] = (),
    groups: str | None = None,
    format: TableFormat = DEFAULT_FORMAT,
) -> Observations:
    """Predict `target` from `predictors`, by default all the other columns but that of the `groups`."""
    grouping = [] if groups is None else [groups]
    table = load_table(
        path,
        [target, *grouping, *(predictors or ())],
        others=not predictors,
        numbers=[target],
        categories=[*grouping, *categories],
        format=format,
    )
    known = table.frame.iloc[:, 0].notna()
    rows = table.frame if known.all() else table.frame[known]
    response, frame = rows.iloc[:, 0], rows.iloc[:, 1 + len(grouping) :]
    with reading(path):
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
        dropped_rows=int((~known).sum()),
        missing_cells=count_missing(frame),
        left_out=left_out,
    )


def describe_left_out(left_out: dict[str, str]) -> str:
    return f"Left out: {', '.join(f'{name} ({reason})' for name, reason in left_out.items())}."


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
