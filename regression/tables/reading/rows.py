"""The rows of a delimited file, split into cells and numbered as a spreadsheet numbers them."""

import csv
import io
import re
from collections.abc import Collection
from itertools import islice

import numpy as np
import pandas as pd

from regression.errors import Refusal
from regression.tables.format import TableFormat
from regression.tables.reading.cells import MISSING, MISSING_NUMBER
from regression.tables.reading.layout import Layout, records

MAX_CELLS = 100_000_000
CHUNK_CELLS = 2_000_000  # Ctrl-C is heard between chunks
# An older pandas drops the extra cells of a row that starts a chunk, in silence. It reads the file in one piece.
CHUNKS_ARE_CHECKED = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)


def read_cells(
    data: bytes, layout: Layout, format: TableFormat, decimal: str, used: Collection[int], as_text: Collection[int]
) -> pd.DataFrame:
    """Every row below the header that is not skipped. A `used` column is either numeric or holds its exact texts."""
    if max(data.count(b"\n"), data.count(b"\r")) * len(layout.names) > MAX_CELLS:
        raise Refusal(f"it has more than the limit of {MAX_CELLS:,} cells")
    cells = _parse(data, layout, format, decimal, as_text)
    # A column that turns out to be text has lost its NA, and a chunk of it with only numbers has lost their form.
    texts = [place for place in used if place not in as_text and cells[place].dtype.kind not in "fiub"]
    has_na = bool(texts) and any(re.search(rf"{mark}\b(?<!\w{mark})".encode(), data) for mark in MISSING_NUMBER)
    if any(cells[place].dtype == object or (has_na and cells[place].hasnans) for place in texts):
        cells = _parse(data, layout, format, decimal, {*as_text, *texts})
    return cells


def find_blank_rows(data: bytes, layout: Layout, cells: pd.DataFrame) -> tuple[list[int], list[int]]:
    """The empty lines, and the rows of empty cells. A row with too few cells is refused.

    pandas reads all three as rows with missing cells, so this looks again at each row that ends in one.
    """
    last = max(place for place, name in enumerate(layout.names) if name)
    suspects = set(cells.index[cells[last].isna()].tolist())
    empty_lines: list[int] = []
    empty_rows: list[int] = []
    try:
        for row, found in enumerate(islice(records(data, layout.separator), max(suspects, default=0)), start=1):
            if row not in suspects:
                continue
            if not any(map(str.strip, found)):
                (empty_lines if len(found) <= last else empty_rows).append(row)
            elif len(found) <= last:
                raise Refusal(
                    f"row {row} has {len(found)} of the {last + 1} cells, starting with {found[0]!r:.60}: "
                    f"complete it, or give --skip-rows {row}"
                )
    except csv.Error as error:
        raise Refusal(f"a cell is too long, or a quote is not closed ({error})") from error
    return empty_lines, empty_rows


def check_unnamed_columns(layout: Layout, cells: pd.DataFrame, all_in_use: bool) -> None:
    """Refuse cells that may have slipped out of their columns, or that would be dropped for want of a name."""
    last = max(place for place, name in enumerate(layout.names) if name)
    for place in range(1 if all_in_use else last, len(layout.names)):
        if layout.names[place]:
            continue
        stray = cells[place].dropna()
        stray = stray[stray.astype(str).str.strip() != ""]
        if len(stray):
            raise Refusal(
                f"row {stray.index[0]} has {stray.iloc[0]!s:.60} in column {place + 1}, which has no name: "
                "name every column, and quote any cell that holds the separator"
            )


def _parse(data: bytes, layout: Layout, format: TableFormat, decimal: str, as_text: Collection[int]) -> pd.DataFrame:
    width = len(layout.names)
    skipped = {*range(1, layout.header_row + 1), *format.skip_rows}
    missing = [*MISSING, *format.missing]
    try:
        with pd.read_csv(
            io.BytesIO(data),
            sep=layout.separator,
            decimal=decimal,
            names=range(width),
            skiprows=[row - 1 for row in skipped],
            dtype=dict.fromkeys(as_text, str),
            na_values={place: missing if place in as_text else [*missing, *MISSING_NUMBER] for place in range(width)},
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
            chunksize=max(CHUNK_CELLS // width, 1) if CHUNKS_ARE_CHECKED else MAX_CELLS,
        ) as chunks:
            cells = pd.concat(chunks)
    except pd.errors.ParserError as error:
        cause = str(error).rpartition("C error: ")[2].strip()
        raise Refusal(f"a row has too many cells, or a quote is not closed ({cause})") from error
    if not isinstance(cells.index, pd.RangeIndex):
        raise Refusal("its first row of data has more cells than the header")
    rows = np.arange(1, len(cells) + len(skipped) + 1)
    return cells.set_axis(rows[~np.isin(rows, list(skipped))][: len(cells)])
