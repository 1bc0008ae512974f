"""A user's table, as people save it. Every cell is read as what it clearly is, or refused by row and column."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from regression.categories import encode, find_levels
from regression.errors import Refusal
from regression.storage import read_bytes
from regression.tables.format import DEFAULT_FORMAT, TableFormat
from regression.tables.reading.cells import (
    MISSING,
    MISSING_NUMBER,
    Kind,
    check_levels,
    decimal_mark,
    holds_numbers,
    refuse_cell,
    typed,
    without_na_among_codes,
)
from regression.tables.reading.layout import Layout, Names, find_layout
from regression.tables.reading.rows import MAX_CELLS, check_unnamed_columns, find_blank_rows, read_cells
from regression.tables.reading.summaries import check_summaries
from regression.tables.reading.text import decode, is_workbook, sheet_as_csv

MAX_BYTES = 2**30
MAX_MAGNITUDE = 1e100
MANY_COLUMNS = 100  # more are copied into one block, or each later step of pandas would take them one by one

FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame  # the columns in use, as `read_table` gives them
    unused: dict[str, pd.Series]  # the other columns, unchecked
    categories: list[str]  # the columns that were asked for as text
    empty_lines: list[int]  # the numbers of the rows that are not in `frame`, as they have no cells
    empty_rows: list[int]  # or as all their cells are empty

    def settle_levels(self, part: pd.DataFrame) -> pd.DataFrame:
        """A part of `frame` that is ready to fit. Doubtful levels are refused, except in the `categories`."""
        settled = part.copy(deep=False)
        for name, column in part.select_dtypes(exclude=float).items():
            if name in self.categories:
                settled[name] = without_na_among_codes(column, column.dropna().unique())
            else:
                check_levels(column)
        return settled


def read_table(
    path: FilePath,
    columns: Sequence[str] = (),
    *,
    others: bool | None = None,
    numbers: Sequence[str] | Literal[True] = (),
    complete: bool = False,
    format: TableFormat = DEFAULT_FORMAT,
) -> pd.DataFrame:
    """`columns` in that order, then the `others` (by default only if no columns are named).

    Names match whatever their case and spacing, and come back as the file spells them. A column holds floats or
    text, with NaN for missing cells; `numbers` names columns that must be floats (True names all), and `complete`
    refuses missing cells. The index is each row's number in the file. Blank rows are left out.
    """
    others = not columns if others is None else others
    frame = load_table(path, columns, others=others, numbers=numbers, format=format).frame
    with reading(path):
        if frame.empty:
            raise Refusal("it has no rows below its header")
        if complete:
            check_complete(frame)
    return frame


def load_table(
    path: FilePath,
    columns: Sequence[str],
    *,
    others: bool = False,
    numbers: Sequence[str] | Literal[True] = (),
    categories: Sequence[str] = (),
    format: TableFormat = DEFAULT_FORMAT,
) -> Table:
    """What `read_table` gives, and what it leaves out. `categories` names columns that are text whatever they hold."""
    data = read_bytes(path, MAX_BYTES)
    with reading(path):
        if min(format.skip_rows, default=1) < 1 or max(format.skip_rows, default=1) > MAX_CELLS:
            raise Refusal(f"--skip-rows takes the numbers of rows, from 1 to {MAX_CELLS:,}")
        separator = "," if is_workbook(data) else None
        data = (sheet_as_csv(data, columns, format) if separator else decode(data, format)).encode(errors="replace")
        layout = find_layout(data, columns, set(format.skip_rows), separator)

        names = Names(layout.names)
        places = names.find_all(columns)
        if len(set(places)) < len(places):
            raise Refusal(f"the column {layout.names[max(places, key=places.count)]!r} is asked for twice")
        if others:
            places = list(dict.fromkeys(places + [names.find(name) for name in layout.names if name]))
        kinds: dict[int, Kind] = dict.fromkeys(names.find_all(categories), "text")
        kinds.update(dict.fromkeys(places if numbers is True else map(names.find, numbers), "number"))
        as_text = {place for place in places if kinds.get(place) == "text"}

        decimal = format.decimal or decimal_mark(
            _numeric_cells(layout, places, kinds, format.missing), layout.separator
        )
        cells = read_cells(data, layout, format, decimal, places, as_text)
        empty_lines, empty_rows = find_blank_rows(data, layout, cells)
        if empty_lines or empty_rows:
            cells = cells.drop(index=empty_lines + empty_rows)
        check_unnamed_columns(layout, cells, all_in_use=others)

        found = [column for _, column in cells.set_axis(layout.names, axis=1).items()]
        values = {layout.names[i]: typed(found[i], kinds.get(i), decimal, format.missing) for i in places}
        frame = pd.DataFrame(values, index=cells.index, copy=len(values) > MANY_COLUMNS)
        labels = [column for place, column in enumerate(found) if column.dtype.kind == "O" and place not in as_text]
        check_summaries(frame.select_dtypes(float), labels)
    unused = {name: found[place] for place, name in enumerate(layout.names) if name and name not in values}
    return Table(frame, unused, [layout.names[place] for place in as_text], empty_lines, empty_rows)


def to_matrix(
    frame: pd.DataFrame, levels: dict[str, list[str]] | None = None
) -> tuple[NDArray[np.float64], list[str], dict[str, list[str]]]:
    """`categories.encode` within the limit on size: the matrix, its columns' names, and the levels."""
    levels = find_levels(frame) if levels is None else levels
    if len(frame) * (frame.shape[1] + sum(map(len, levels.values()))) > MAX_CELLS:
        raise Refusal(f"with a column for each level of its categories, it has over {MAX_CELLS:,} cells")
    X, names = encode(frame, levels)
    if not names:
        raise Refusal("it has no column to predict from")
    if len(set(names)) < len(names):
        raise Refusal(f"a column and a level are both called {max(names, key=names.count)!r}: rename one")
    return X, names, levels


def check_complete(frame: pd.DataFrame, advice: str = "") -> None:
    """Refuse the first missing cell."""
    gaps = np.argwhere(frame.isna())
    if len(gaps):
        row, place = gaps[0]
        raise Refusal(f"row {frame.index[row]}, column {frame.columns[place]!r} has no value{advice}")


def check_flag(column: pd.Series) -> None:
    """Refuse the first cell that is not 0, 1 or missing."""
    odd = (column.notna() & ~column.isin((0, 1))).to_numpy()
    if odd.any():
        raise refuse_cell(column, odd, "is neither 0 nor 1")


def check_magnitudes(frame: pd.DataFrame, limit: float = MAX_MAGNITUDE) -> None:
    """Refuse a number that would overflow in a fit."""
    numbers = frame.select_dtypes(float)
    huge = abs(numbers.to_numpy()) > limit
    if huge.any():
        place = huge.any(axis=0).argmax()
        reason = f"is past the limit of {limit:g}: rescale the column, or give --missing"
        raise refuse_cell(numbers.iloc[:, place], huge[:, place], reason)


def count_missing(frame: pd.DataFrame) -> dict[str, int]:
    """The number of missing cells in each column that has any."""
    return {str(name): int(count) for name, count in frame.isna().sum().items() if count}


@contextmanager
def reading(path: FilePath) -> Iterator[None]:
    """Name the file in any refusal raised within."""
    try:
        yield
    except Refusal as error:
        raise Refusal(f"{path}: {error}") from error


def _numeric_cells(
    layout: Layout, places: Sequence[int], kinds: dict[int, Kind], marks: Collection[str]
) -> Iterator[tuple[int, str, str]]:
    """The first cells of the columns of numbers in use, each with its row and its column's name."""
    missing = {*MISSING, *MISSING_NUMBER, *marks}
    for place in places:
        column = {row: cells[place] for row, cells in layout.body.items() if place < len(cells)}
        column = {row: cell for row, cell in column.items() if cell not in missing}
        if kinds.get(place) == "number" or (place not in kinds and holds_numbers(Counter(column.values()))):
            for row, cell in column.items():
                yield row, layout.names[place], cell
