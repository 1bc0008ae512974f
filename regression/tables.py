"""A user's table, as people save it. Every cell is read as what it clearly is, or refused by row and column."""

import csv
import difflib
import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from regression.categories import MAX_LEVELS, encode, find_levels
from regression.errors import Refusal
from regression.storage import read_bytes
from regression.table_layout import NUMBER, Layout, find_layout, name_key, records, tidy

MAX_BYTES = 2**30
MAX_CELLS = 100_000_000
CHUNK_CELLS = 2_000_000  # Ctrl-C is heard between chunks
MISSING = ("", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null", "?", ".")
TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
NUMBER_WITH_TRIMMINGS = re.compile(r"\W{0,3}\d[\d.,'\s]{0,30}\D{0,8}")  # $5, 12 kg, 1 234,5, (3)
SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average):?", re.IGNORECASE)

FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class Problem:
    """A regression problem from a table."""

    target: str
    predictors: list[str]  # the table's columns
    levels: dict[str, list[str]]  # of those that are categories
    names: list[str]  # the columns of X
    X: NDArray[np.float64]  # NaN where a cell is missing
    y: NDArray[np.float64]
    dropped_rows: int  # for want of a target
    missing_cells: int
    left_out: list[str]  # columns that were not asked for by name, and are empty or label single rows


def load_problem(
    path: FilePath,
    target: str,
    predictors: Sequence[str] | None = None,
    *,
    categories: Sequence[str] = (),
    decimal: str | None = None,
) -> Problem:
    """Predict `target` from `predictors`, by default all the other columns. See `read_table` for the options."""
    wanted = [target, *(predictors or ())]
    frame = read_table(path, wanted, others=not predictors, numbers=[target], categories=categories, decimal=decimal)
    response = frame.pop(frame.columns[0])
    known = response.notna().to_numpy()
    frame = frame if known.all() else frame[known]
    with reading(path):
        if len(frame) < 2:
            raise Refusal(f"a fit needs at least 2 rows with a value of {response.name!r}, not {len(frame)}")
        left_out = [] if predictors else [str(name) for name, column in frame.items() if _is_useless(column)]
        frame = frame.drop(columns=left_out)
        X, names, levels = to_matrix(frame)
    y, missing = response.to_numpy()[known], int(frame.isna().to_numpy().sum())
    return Problem(str(response.name), list(frame), levels, names, X, y, int((~known).sum()), missing, left_out)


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


def read_table(
    path: FilePath,
    columns: Sequence[str] = (),
    *,
    others: bool | None = None,
    numbers: Sequence[str] | Literal[True] = (),
    complete: bool = False,
    categories: Sequence[str] = (),
    decimal: str | None = None,
) -> pd.DataFrame:
    """`columns` in that order, then the `others` (by default only if no columns are named).

    Names match whatever their case and spacing, and come back as the file spells them. A column holds floats or
    text, with NaN for missing cells; `numbers` and `categories` name columns that must be the one or the other
    (`numbers=True` names all), and `complete` refuses missing cells. A list may also be typed with commas.
    The index is each row's number in the file. `decimal` is "." or ",", if the file leaves that unclear.
    """
    data = read_bytes(path, MAX_BYTES)
    with reading(path):
        if b"\0" in data:
            raise Refusal("it is not UTF-8 text: save it as CSV UTF-8")
        layout = find_layout(data, columns, decimal)
        names = _Names(layout.names)
        places = names.find_all(columns)
        if len(set(places)) < len(places):
            raise Refusal(f"the column {layout.names[max(places, key=places.count)]!r} is asked for twice")
        if not columns if others is None else others:
            places = list(dict.fromkeys(places + [names.find(name) for name in layout.names if name]))
        as_numbers = places if numbers is True else list(map(names.find, numbers))
        as_text = set(names.find_all(categories)).difference(as_numbers)
        cells = _cells(data, layout, as_text)
        kinds = dict.fromkeys(as_text, "text") | dict.fromkeys(as_numbers, "number")
        typed = {layout.names[i]: _typed(cells[i], layout.names[i], kinds.get(i), layout.decimal) for i in places}
        frame = pd.DataFrame(typed, index=cells.index, copy=False)
        if complete and len(gaps := np.argwhere(frame.isna())):
            raise Refusal(f"row {frame.index[gaps[0, 0]]}, column {frame.columns[gaps[0, 1]]!r} has no value")
        return frame


@contextmanager
def reading(path: FilePath) -> Iterator[None]:
    """Name the file in any refusal raised within."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise Refusal(f"{path}: it is not UTF-8 text: save it as CSV UTF-8") from error
    except (ValueError, csv.Error) as error:
        cause = str(error).rpartition("C error: ")[2].strip()
        raise Refusal(f"{path}: {cause.removeprefix(f'{path} ')}") from error


class _Names:
    def __init__(self, names: list[str]) -> None:
        self.names = names
        self.places: dict[str, list[int]] = {}
        for place, name in enumerate(names):
            if name:
                self.places.setdefault(name_key(name), []).append(place)

    def find_all(self, names: Sequence[str]) -> list[int]:
        lists = ([name] if name_key(name) in self.places else name.strip(", ").split(",") for name in names)
        return [self.find(name) for listed in lists for name in listed]

    def find(self, name: str) -> int:
        alike = self.places.get(name_key(name), [])
        found = [place for place in alike if self.names[place] == name.strip()] or alike
        if len(found) > 1:
            raise Refusal(f"columns {found[0] + 1} and {found[1] + 1} are both called {name!r}: rename one")
        if not found:
            nearest = difflib.get_close_matches(name_key(name), self.places, n=3, cutoff=0)
            listed = ", ".join(f"{self.names[self.places[key][0]]!r:.60}" for key in nearest)
            raise Refusal(f"there is no column {name!r}; the nearest names are {listed}")
        return found[0]


def _cells(data: bytes, layout: Layout, as_text: set[int]) -> pd.DataFrame:
    """The rows below the header that hold anything. Columns of clean numbers are already numeric."""
    width = len(layout.names)
    if max(data.count(b"\n"), data.count(b"\r")) * width > MAX_CELLS:
        raise Refusal(f"it has more than the limit of {MAX_CELLS:,} cells")
    with pd.read_csv(
        io.BytesIO(data),
        sep=layout.separator,
        decimal=layout.decimal,
        names=range(width),
        skiprows=layout.header_row,
        dtype=dict.fromkeys(as_text, str),
        na_values=MISSING,
        keep_default_na=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        low_memory=False,
        chunksize=max(CHUNK_CELLS // width, 1),
    ) as chunks:
        cells = pd.concat(chunks)
    if not isinstance(cells.index, pd.RangeIndex):
        raise Refusal("its first row of data has more cells than the header")
    cells.index += layout.header_row + 1
    cells = _without_blank_rows(data, layout, cells)
    if cells.empty:
        raise Refusal("it has no rows below its header")
    _check_rows(layout, cells)
    return cells


def _without_blank_rows(data: bytes, layout: Layout, cells: pd.DataFrame) -> pd.DataFrame:
    """pandas reads a blank or short row as one with missing cells, so look again at each that ends in one."""
    last = max(place for place, name in enumerate(layout.names) if name)
    suspects, blank = set(cells.index[cells[last].isna()]), []
    for row, found in zip(range(1, max(suspects, default=0) + 1), records(data, layout.separator), strict=False):
        if row in suspects and not any(map(str.strip, found)):
            blank.append(row)
        elif row in suspects and len(found) <= last:
            raise Refusal(f"row {row} has {len(found)} of the {last + 1} cells, starting with {found[0]!r:.60}")
    return cells.drop(index=blank) if blank else cells


def _check_rows(layout: Layout, cells: pd.DataFrame) -> None:
    """Refuse cells that may have slipped out of their columns, and a row of totals."""
    for place, name in enumerate(layout.names):
        if place and not name and len(stray := cells[place].dropna()):
            raise Refusal(f"row {stray.index[0]} has {stray.iloc[0]!s:.60} in column {place + 1}, which has no name")
    for place, cell in cells.iloc[-1].items():
        if isinstance(cell, str) and SUMMARY.fullmatch(cell.strip()) and (cells[place] == cell).sum() == 1:
            raise Refusal(f"row {cells.index[-1]} ({cell!r}) is a summary, not a case: delete it")


def _typed(column: pd.Series, name: str, kind: str | None, decimal: str) -> NDArray[Any]:
    """One column as floats or as text. `kind` is "number", "text", or None to tell from the cells."""

    def refuse(wrong: NDArray[np.bool_], reason: str) -> Refusal:
        place = wrong.argmax()
        return Refusal(f"row {column.index[place]}, column {name!r}: {str(column.iloc[place])!r:.60} {reason}")

    if column.dtype.kind in "fiub":
        values = column.to_numpy(np.float64)
    else:
        codes, distinct = pd.factorize(column)  # an empty cell's code is -1, so each table below ends with it
        texts = [tidy(cell) if isinstance(cell, str) else str(cell).replace(".", decimal) for cell in [*distinct, ""]]
        missing = np.array([text in MISSING for text in texts])
        parsed = np.array([_number(text, decimal) for text in texts])
        wrong = np.isnan(parsed) & ~missing
        levels = {text for text in texts if text not in MISSING}
        if kind != "text" and all(level.lower() in TRUTH for level in levels):
            return np.array([TRUTH.get(text.lower(), np.nan) for text in texts])[codes]
        numeric = (bool(NUMBER.fullmatch(level) or NUMBER_WITH_TRIMMINGS.fullmatch(level)) for level in levels)
        if kind == "text" or (kind is None and 2 * sum(numeric) < len(levels)):
            if kind is None and len(levels) <= max(len(column) // 2, 5):
                spelling = {text.casefold(): text for text in reversed(texts)}
                if (odd := np.array([spelling[text.casefold()] != text for text in texts]) & ~missing).any():
                    raise refuse(odd[codes], "differs from another level only in case: fix it, or give --categories")
            return np.array([None if text in MISSING else text for text in texts], object)[codes]
        if wrong.any():
            advice = "" if kind else ". Fix it, leave the column out with --predictors, or list it in --categories"
            raise refuse(wrong[codes], f"is not a number like -1234{decimal}5{advice}")
        values = parsed[codes]
    if np.isinf(values).any():
        raise refuse(np.isinf(values), "is not a finite number")
    return values


def _number(text: str, decimal: str) -> float:
    text = text.replace("\N{MINUS SIGN}", "-")
    number = NUMBER.fullmatch(text)
    return float(text.replace(",", ".")) if number and (number[1] or number[2] or decimal) == decimal else np.nan


def _is_useless(column: pd.Series) -> bool:
    """Whether a column is empty, or is text that mostly names single rows, as people or dates do."""
    if column.dtype.kind == "f":
        return bool(np.isnan(column.to_numpy()).all())
    return not 0 < column.nunique() <= min(max(len(column) // 2, 5), MAX_LEVELS)
