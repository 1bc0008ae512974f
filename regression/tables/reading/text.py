"""A table's file as UTF-8 text, whether it was saved as text or as a workbook."""

import csv
import datetime
import io
import warnings
import zipfile
import zlib
from collections.abc import Sequence
from itertools import islice
from typing import Any
from xml.etree.ElementTree import ParseError

from regression.errors import Refusal
from regression.tables.format import TableFormat
from regression.tables.reading.cells import UNCALCULATED, name_key
from regression.tables.reading.layout import TITLE_ROWS

MAX_UNPACKED_BYTES = 200 * 2**20
MAX_SHEET_CELLS = 5_000_000


def is_workbook(data: bytes) -> bool:
    return data.startswith(b"PK\x03\x04")


def decode(data: bytes, format: TableFormat) -> str:
    """The text of a file that is not a workbook."""
    if format.sheet is not None:
        raise Refusal("--sheet needs an .xlsx workbook, and this is not one")
    wrong = (
        f"it is not {format.encoding.upper()} text: name its encoding, such as --encoding cp1252 or "
        "--encoding utf-16, or save it as CSV UTF-8 or .xlsx"
    )
    try:
        text = data.decode(format.encoding)
    except LookupError:
        raise Refusal(f"--encoding {format.encoding!r} is not a known encoding, as cp1252 and utf-16 are") from None
    except UnicodeError:
        raise Refusal(wrong) from None
    if "\0" in text:
        raise Refusal(wrong)
    return text.removeprefix("\N{BYTE ORDER MARK}")


def sheet_as_csv(data: bytes, expected: Sequence[str], format: TableFormat) -> str:
    """A sheet's stored values, row for row and separated by commas. `expected` are names in its header."""
    cells = _sheet_cells(data, format.sheet, expected, calculated=True)
    rows = [[_text(value, format.decimal or ".") for value, _ in row] for row in cells]
    if any("" in row for row in rows):
        for number, row in enumerate(_sheet_cells(data, format.sheet, expected, calculated=False)):
            for place, (_, kind) in enumerate(row):
                # A formula whose value is an empty text is stored with the kind "str".
                if kind == "f" and cells[number][place] == (None, "n"):
                    rows[number][place] = UNCALCULATED
    while rows and not any(rows[-1]):
        rows.pop()
    width = max(map(len, rows), default=0)
    _check_size(len(rows) * width)
    text = io.StringIO()
    csv.writer(text).writerows(row + [""] * (width - len(row)) for row in rows)
    return text.getvalue()


def _sheet_cells(
    data: bytes, name: str | None, expected: Sequence[str], calculated: bool
) -> list[list[tuple[Any, str]]]:
    """Each cell's value and kind. A formula is its stored value if `calculated`, and otherwise has the kind "f"."""
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise Refusal(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**20} MB: save it as CSV")
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles, which are not read
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=calculated, keep_links=False)
            rows, size = [], 0
            for row in _choose_sheet(book.worksheets, name, expected).iter_rows():
                rows.append([(cell.value, cell.data_type) for cell in row])
                size += len(row) + 1
                _check_size(size)
            return rows
    except Refusal:
        raise
    except (zipfile.BadZipFile, zlib.error, ParseError, LookupError, OSError, TypeError, ValueError) as error:
        raise Refusal(f"it is damaged, or is not an .xlsx workbook: save it as .xlsx or CSV ({error})") from error


def _choose_sheet(sheets: list[Any], name: str | None, expected: Sequence[str]) -> Any:
    """The sheet with this name, or else the only one with any cells, or with any of the `expected` columns."""
    for sheet in sheets:
        sheet.reset_dimensions()  # some programs store a wrong size, which would cut the table short
    if name is None:
        found = [sheet for sheet in sheets if sheet.sheet_state == "visible" and any(map(any, sheet.values))]
        if len(found) > 1:
            found = [sheet for sheet in found if _mentions(sheet, expected)] or found
    else:
        found = [sheet for sheet in sheets if sheet.title.strip().casefold() == name.strip().casefold()]
    if len(found) == 1:
        return found[0]
    titles = ", ".join(repr(sheet.title) for sheet in sheets)
    if name is not None:
        raise Refusal(f"it has no sheet {name!r}, only {titles}")
    raise Refusal(f"it has the sheets {titles}: choose one with --sheet" if found else "it is empty")


def _mentions(sheet: Any, names: Sequence[str]) -> bool:
    texts = {name_key(str(value)) for row in islice(sheet.values, TITLE_ROWS) for value in row}
    return not texts.isdisjoint(map(name_key, names))


def _check_size(cells: int) -> None:
    if cells > MAX_SHEET_CELLS:
        raise Refusal(f"its sheet has more than the limit of {MAX_SHEET_CELLS:,} cells: save it as CSV")


def _text(value: Any, decimal: str) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return repr(value).replace(".", decimal)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value)
