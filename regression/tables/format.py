"""What a table's file leaves unsaid. This is also the group of options of every command that reads a table."""

from dataclasses import dataclass
from typing import Annotated, Literal

from cyclopts import Parameter


@Parameter(name="*", group="Reading a table", negative=())
@dataclass(frozen=True, kw_only=True)
class TableFormat:
    decimal: Literal[".", ","] | None = None
    """The decimal mark, if the file leaves it unclear."""
    missing: Annotated[tuple[str, ...], Parameter(consume_multiple=1, show_default=False)] = ()
    """More marks of a missing value, such as .. or -999."""
    skip_rows: Annotated[tuple[int, ...], Parameter(consume_multiple=1, show_default=False)] = ()
    """Rows to leave out, by their numbers in a spreadsheet: 2 3 skips the two rows below a header in row 1."""
    encoding: str = "utf-8"
    """Of a text file, such as cp1252 or utf-16."""
    sheet: str | None = None
    """The sheet to read, if a workbook has several."""


DEFAULT_FORMAT = TableFormat()
