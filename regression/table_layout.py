"""How a delimited file is laid out: its separator, its header and its decimal mark, judged from its first rows."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from regression.errors import Refusal

SEPARATORS = "\t;|,"  # of two that split a file equally well, the earlier is less likely to be part of a cell
SAMPLE_ROWS, SAMPLE_CELLS = 1000, 100_000
TITLE_ROWS = 50
MAX_COLUMNS = 20_000
NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:([.,])[0-9]*)?|([.,])[0-9]+)(?:[eE][+-]?[0-9]+)?")
MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class Layout(NamedTuple):
    separator: str
    header_row: int  # counted from 1, as in a spreadsheet
    names: list[str]  # one for each field of the widest row, "" where there is none
    decimal: str


def tidy(text: str) -> str:
    """Text with its accents composed and its spaces made plain, so that what looks alike is alike."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def name_key(name: str) -> str:
    """What is left of a column's name without its case and spacing."""
    return tidy(unicodedata.normalize("NFKC", name).casefold().replace("_", " "))


def records(data: bytes, separator: str) -> Iterator[list[str]]:
    text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", newline="")
    return csv.reader(text, delimiter=separator, skipinitialspace=True)


def find_layout(data: bytes, expected: Sequence[str] = (), decimal: str | None = None) -> Layout:
    """Names that are `expected` in the header tell it from a title that looks like one."""
    samples = {separator: _sample(data, separator) for separator in SEPARATORS}
    keys = set(map(name_key, expected))
    named = {
        each: {row: _matches(rows[row], keys) for row in islice(rows, TITLE_ROWS)} for each, rows in samples.items()
    }
    separator = max(SEPARATORS, key=lambda each: (max(named[each].values(), default=0), _regularity(samples[each])))
    rows = samples[separator]
    if not rows:
        raise Refusal("it is empty, or its first cell is too long")
    width = max(map(len, rows.values()))
    if width > MAX_COLUMNS:
        raise Refusal(f"it has {width:,} columns, and the limit is {MAX_COLUMNS:,}")

    # The header is the first row that fills the columns in regular use. Titles do not. Row labels need no name.
    filled = Counter(place for cells in rows.values() for place, cell in enumerate(cells) if cell)
    needed = [place for place, count in filled.items() if place and 2 * count >= max(filled.values())]
    full = [row for row, cells in rows.items() if all(i < len(cells) and cells[i] for i in needed)]
    header = max(full or rows, key=lambda row: named[separator].get(row, 0))
    if all(NUMBER.fullmatch(cell) for cell in rows[header] if cell):
        raise Refusal(f"row {header} has numbers where names should be: every column needs a name above it")
    body = {row: cells for row, cells in rows.items() if row > header}
    names = rows[header] + [""] * (width - len(rows[header]))
    return Layout(separator, header, names, decimal or _decimal_mark(body, separator))


def _sample(data: bytes, separator: str) -> dict[int, list[str]]:
    """The first rows that hold anything, by their numbers."""
    rows, size = {}, 0
    with suppress(csv.Error):  # with the wrong separator, a long row is one cell past the reader's limit
        for row, cells in enumerate(islice(records(data, separator), SAMPLE_ROWS), start=1):
            if any(stripped := [cell.strip() for cell in cells]):
                rows[row] = stripped
            size += len(cells) + sum(map(len, cells)) // 10
            if size > SAMPLE_CELLS and len(rows) >= 20:
                break
    return rows


def _matches(cells: list[str], keys: set[str]) -> int:
    return len(keys.intersection(name_key(cell) for cell in cells if not NUMBER.fullmatch(cell))) if keys else 0


def _regularity(rows: dict[int, list[str]]) -> tuple[float, float]:
    """The share of the rows that are split at all. Between equals, being split alike decides."""
    counts = Counter(len(cells) for cells in rows.values() if len(cells) > 1)
    return (counts.total() / len(rows), max(counts.values()) / len(rows)) if counts else (0, 0)


def _decimal_mark(rows: dict[int, list[str]], separator: str) -> str:
    certain: Counter[str] = Counter()
    doubtful = None
    for row, cells in rows.items():
        for cell in cells:
            if (number := NUMBER.fullmatch(cell)) and (mark := number[1] or number[2]):
                if not MAYBE_THOUSANDS.fullmatch(cell):
                    certain[mark] += 1
                elif mark == "," or separator == ";":
                    doubtful = doubtful or (row, cell, mark)
    if not certain and doubtful:
        raise Refusal(
            f"row {doubtful[0]} has {doubtful[1]!r}, which may be a fraction or thousands: "
            f"give --decimal {doubtful[2]} if a fraction, or else remove the thousands separators"
        )
    return "," if certain[","] > certain["."] else "."
