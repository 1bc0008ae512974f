"""Stored files: written whole or not at all, and read back with their format checked."""

import csv
import io
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from regression.errors import Refusal, is_refusal

if TYPE_CHECKING:
    from matplotlib.figure import Figure

T = TypeVar("T")

MAX_JSON_BYTES = 256 << 20
MAX_REPLICATION_BYTES = 8 << 30  # a learner's tables are in it
PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def write_atomic(path: str | os.PathLike[str], data: bytes) -> None:
    """Write a file, and any missing folders. A full disk or a kill leaves the old file whole."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it is {'a folder' if target.is_dir() else 'not a regular file'}")
    draft = target.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(error.errno, f"cannot write {path}: {error.strerror}") from error


def to_json(value: Any, indent: int | None = None) -> str:
    """JSON text, with arrays as lists and paths as strings."""

    def plain(item: Any) -> Any:
        if isinstance(item, os.PathLike):
            return os.fspath(item)
        if hasattr(item, "tolist"):
            return item.tolist()
        raise Refusal(f"a {type(item).__name__} cannot be stored as JSON")

    return json.dumps(value, indent=indent, default=plain)


def write_json(
    path: str | os.PathLike[str],
    kind: str,
    payload: Mapping[str, Any],
    version: int = 1,
    *,
    limit: int = MAX_JSON_BYTES,
    indent: int | None = 1,
) -> None:
    """Store `payload`, marked with its format and version, unless `read_json` would find it too large."""
    data = (to_json({"format": kind, "format_version": version, **payload}, indent) + "\n").encode()
    if len(data) > limit:
        raise Refusal(f"{path} would be larger than the limit of {limit / 2**20:g} MB, and so could not be opened")
    write_atomic(path, data)


def read_bytes(path: str | os.PathLike[str], limit: int) -> bytes:
    """The bytes of a file or pipe that holds at most `limit`."""
    try:
        with Path(path).open("rb") as file:
            data = bytearray()
            too_large = os.fstat(file.fileno()).st_size > limit
            while not too_large and (block := file.read(2**20)):
                data += block
                too_large = len(data) > limit
    except OSError as error:
        raise OSError(error.errno, f"cannot read {path}: {error.strerror}") from error
    if too_large:
        raise Refusal(f"{path} is larger than the limit of {limit / 2**20:g} MB")
    return bytes(data)


def read_json(path: str | os.PathLike[str], kind: str, version: int = 1, limit: int = MAX_JSON_BYTES) -> dict[str, Any]:
    """What `write_json` stored, with its two marks. `version` is the newest that the caller understands."""
    data = read_bytes(path, limit)
    try:
        stored = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise Refusal(f"{path} is damaged, or is not JSON: {error}") from error
    if not isinstance(stored, dict) or "format" not in stored:
        raise Refusal(f'{path} is not a {kind} file: it has no "format" field')
    if stored["format"] != kind:
        raise Refusal(f"{path} is not a {kind} file: its format is {stored['format']!r:.60}")
    found = stored.get("format_version")
    if type(found) is not int or found < 1:
        raise Refusal(f"{path} is damaged: its format_version is {found!r:.60}")
    if found > version:
        raise Refusal(
            f"{path} comes from a newer stew-tetris (format_version {found}; this one reads up to {version}): upgrade"
        )
    return stored


def converted(stored: Any, kind: type[T]) -> T:
    """Parsed JSON as a dataclass, `TypedDict` or container type. Refuses a missing or mistyped field."""
    import msgspec

    try:
        return msgspec.convert(stored, kind)
    except msgspec.ValidationError as error:
        raise Refusal(str(error)) from None


@contextmanager
def blaming(path: str | os.PathLike[str], remedy: str = "") -> Iterator[None]:
    """Within, a refusal is the fault of this file's contents, and gets its name."""
    try:
        yield
    except ValueError as error:
        if not is_refusal(error):
            raise
        raise Refusal(f"{path} is damaged: {error}" + (f": {remedy}" if remedy else "")) from error


def to_csv(header: Iterable[Any], rows: Iterable[Iterable[Any]]) -> str:
    """CSV text. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(cell: Any) -> Any:
        formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return "'" + cell if formula and not PLAIN_NUMBER.fullmatch(cell) else cell

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(inert, header))
    writer.writerows(map(inert, row) for row in rows)
    return text.getvalue()


def write_csv(path: str | os.PathLike[str], header: Iterable[Any], rows: Iterable[Iterable[Any]]) -> None:
    write_atomic(path, to_csv(header, rows).encode())


def save_figure(path: str | os.PathLike[str], figure: "Figure") -> None:
    """Save a matplotlib figure in the format that the path's suffix names."""
    import matplotlib

    image = io.BytesIO()
    with matplotlib.rc_context({"pdf.fonttype": 42}):  # TrueType, since publishers refuse the default's Type 3 fonts
        figure.savefig(image, format=Path(path).suffix[1:] or "png")
    write_atomic(path, image.getvalue())
