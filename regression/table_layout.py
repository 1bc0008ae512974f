"""How a delimited file is laid out: its separator, its header and its decimal mark, judged from its first rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

SEPARATORS = "\t;|,"  # of two that split a file equally well, the earlier is less likely to be part of a cell
SAMPLE_ROWS, SAMPLE_CELLS = 1000, 100_000
MAX_COLUMNS = 20_000
NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:([.,])[0-9]*)?|([.,])[0-9]+)(?:[eE][+-]?[0-9]+)?")
MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class Layout(NamedTuple):
    separator: str
    header_row: int  # counted from 1, as in a spreadsheet
    names: list[str]  # one for each field of the widest row, "" where there is none
    decimal: str


def records(data: bytes, separator: str) -> Iterator[list[str]]:
    text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", newline="")
    return csv.reader(text, delimiter=separator, skipinitialspace=True)


def find_layout(data: bytes, decimal: str | None = None) -> Layout:
    samples = {separator: _sample(data, separator) for separator in SEPARATORS}
    separator = max(SEPARATORS, key=lambda each: _regularity(samples[each]))
    rows = samples[separator]
    if not rows:
        raise ValueError("it is empty, or its first cell is too long")
    width = max(map(len, rows.values()))
    if width > MAX_COLUMNS:
        raise ValueError(f"it has {width:,} columns, and the limit is {MAX_COLUMNS:,}")

    # The header is the first row that fills the columns in regular use. Titles do not. Row labels need no name.
    filled = Counter(place for cells in rows.values() for place, cell in enumerate(cells) if cell)
    needed = [place for place, count in filled.items() if place and 2 * count >= max(filled.values())]
    header = next((row for row, cells in rows.items() if all(i < len(cells) and cells[i] for i in needed)), min(rows))
    if all(NUMBER.fullmatch(cell) for cell in rows[header] if cell):
        raise ValueError(f"row {header} has numbers where names should be: every column needs a name above it")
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
        raise ValueError(
            f"row {doubtful[0]} has {doubtful[1]!r}, which may be a fraction or thousands: "
            f"give --decimal {doubtful[2]} if a fraction, or else remove the thousands separators"
        )
    return "," if certain[","] > certain["."] else "."
