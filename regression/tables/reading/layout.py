"""How a delimited file is laid out: its separator and its header, judged from its first rows."""

import csv
import difflib
import io
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from regression.errors import Refusal
from regression.tables.reading.cells import NUMBER, name_key

SEPARATORS = "\t;|,"  # of two that split a file equally well, the earlier is less likely to be part of a cell
SAMPLE_ROWS, SAMPLE_CELLS = 1000, 100_000
TITLE_ROWS = 50
MAX_COLUMNS = 20_000

Sample = dict[int, list[str]]  # rows that hold anything, by their numbers


class Layout(NamedTuple):
    separator: str
    header_row: int  # counted from 1, as in a spreadsheet
    names: list[str]  # one for each field of the widest row, "" where there is none
    body: Sample  # the first rows below the header


class Names:
    """Finds columns by name, whatever their case and spacing."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self.places: dict[str, list[int]] = {}
        for place, name in enumerate(names):
            if name:
                self.places.setdefault(name_key(name), []).append(place)

    def find_all(self, names: Sequence[str]) -> list[int]:
        """A name that no column has may be a list typed with commas."""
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


def records(data: bytes, separator: str) -> Iterator[list[str]]:
    text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")
    return csv.reader(text, delimiter=separator, skipinitialspace=True)


def find_layout(data: bytes, expected: Sequence[str], skipped: Collection[int], separator: str | None = None) -> Layout:
    """Names that are `expected` in the header tell it from a title that looks like one."""
    keys = set(map(name_key, expected))
    separator = separator or _find_separator(data, keys, skipped)
    rows = _sample(data, separator, skipped)
    if not rows:
        raise Refusal("it is empty, or its first cell is too long")
    width = max(map(len, rows.values()))
    if width > MAX_COLUMNS:
        raise Refusal(f"it has {width:,} columns, and the limit is {MAX_COLUMNS:,}")
    header = _find_header(rows, keys)
    names = rows[header]
    if all(NUMBER.fullmatch(name) for name in names if name) and not (keys and keys <= set(names)):
        raise Refusal(f"row {header} has numbers where names should be: every column needs a name above it")
    body = {row: cells for row, cells in rows.items() if row > header}
    if _has_row_names(data, separator, names, body):
        names = ["", *names]
    return Layout(separator, header, names + [""] * (width - len(names)), body)


def _find_separator(data: bytes, keys: set[str], skipped: Collection[int]) -> str:
    """The one that shows the most expected names, and of those, the one that splits the rows most regularly."""
    samples = {separator: _sample(data, separator, skipped) for separator in SEPARATORS}
    named = {separator: max(_matches(rows, keys).values(), default=0) for separator, rows in samples.items()}
    if not any(named.values()):
        # Spaces are common within names and cells, so they separate only a header that nothing else splits.
        rows = _sample(data, " ", skipped)
        if rows and _regularity(rows)[1] >= 0.5:
            header = _find_header(rows, keys)
            if all(len(sample.get(header, ())) <= 1 for sample in samples.values()):
                return " "
    return max(SEPARATORS, key=lambda separator: (named[separator], _regularity(samples[separator])))


def _find_header(rows: Sample, keys: set[str]) -> int:
    """Of the rows with the most expected names, the first that fills the columns in regular use. Titles do not."""
    filled = Counter(place for cells in rows.values() for place, cell in enumerate(cells) if cell)
    usual = max(filled.values()) / 2
    needed = {place for place, count in filled.items() if place and count >= usual}  # row labels need no name
    matches = _matches(rows, keys)

    def merit(row: int) -> tuple[int, int]:
        return matches[row], sum(bool(cell) and place in needed for place, cell in enumerate(rows[row]))

    best = max(matches, key=merit)
    if matches[best]:
        return best
    # R's header is one name short, so any row below it would fill the columns better.
    first = next(iter(rows))
    is_short = all(rows[first]) and len(rows[first]) == len(rows[best]) - 1
    return first if is_short and all(map(NUMBER.fullmatch, rows[best][1:])) else best


def _has_row_names(data: bytes, separator: str, names: list[str], body: Sample) -> bool:
    """Whether the header is one name short because, as R writes, each row starts with its number or a quoted name."""
    rows = list(body.values())
    if not rows or any(len(cells) != len(names) + 1 for cells in rows) or not any(cells[-1] for cells in rows):
        return False
    labels = [cells[0] for cells in rows]
    if labels == [str(number) for number in range(1, len(rows) + 1)]:
        return True
    return len(set(labels)) == len(labels) and f'\n"{labels[0]}"{separator}'.encode() in data


def _sample(data: bytes, separator: str, skipped: Collection[int]) -> Sample:
    rows, size = {}, 0
    with suppress(csv.Error):  # with the wrong separator, a long row is one cell past the reader's limit
        for row, cells in enumerate(islice(records(data, separator), SAMPLE_ROWS + len(skipped)), start=1):
            if row not in skipped and any(stripped := [cell.strip() for cell in cells]):
                rows[row] = stripped
            size += len(cells) + sum(map(len, cells)) // 10
            if size > SAMPLE_CELLS and len(rows) >= 20:
                break
    return rows


def _matches(rows: Sample, keys: set[str]) -> dict[int, int]:
    """How many of the expected names each of the first rows has."""
    return {
        row: len(keys.intersection(cell if NUMBER.fullmatch(cell) else name_key(cell) for cell in rows[row]))
        for row in islice(rows, TITLE_ROWS)
    }


def _regularity(rows: Sample) -> tuple[float, float]:
    """The share of the rows that are split at all, and the share that are split alike."""
    counts = Counter(len(cells) for cells in rows.values() if len(cells) > 1)
    return (counts.total() / len(rows), max(counts.values()) / len(rows)) if counts else (0, 0)
