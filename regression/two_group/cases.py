"""Training and test cases: from text files in the forms that R reads, or generated as stand-ins."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from regression.errors import Refusal
from regression.seeding import seed_sequence
from regression.solvers.least_squares import Array
from regression.storage import read_bytes
from regression.tables.format import DEFAULT_FORMAT, TableFormat
from regression.tables.reading import read_table, reading
from regression.tables.reading.cells import name_key, parse_number
from regression.tables.reading.text import decode

MAX_BYTES = 100 * 2**20
TABLE_SUFFIXES = (".csv", ".xlsx")
QUOTED = r"""(?:"(?:\\.|[^"\\])*")+|'[^']*'(?!\S)"""
FIELD = re.compile(rf"{QUOTED}|#.*|[^\s#]+")
# The sizes of the groups are the assignment's. In the first, one group matters much more; in the second, neither.
STAND_INS = {"stand-in-1": ((15, 20), (0.6, 0.1), 0.7), "stand-in-2": ((20, 20), (0.25, 0.25), 1.0)}


class Cases(NamedTuple):
    """A data set whose inputs come in two groups.

    Attributes:
        X: The training inputs, of shape (cases, inputs).
        y: The response of each training case.
        p1: How many inputs, from the first, are the first group. The rest are the second.
        X_test: The test inputs, with the columns of `X`.
        y_test: The response of each test case.
    """

    X: Array
    y: Array
    p1: int
    X_test: Array
    y_test: Array


def stand_ins(seed: int) -> dict[str, Cases]:
    """Generate two data sets with the shapes of the assignment's: 50 training cases and 1,000 test cases.

    Args:
        seed: Picks the data.

    Returns:
        `"stand-in-1"`, in which the first group matters much more, and `"stand-in-2"`, in which both matter alike.
    """
    found = {}
    for name, (sizes, widths, noise) in STAND_INS.items():
        rng = np.random.default_rng(seed_sequence(seed, name))
        X = rng.normal(size=(1050, sum(sizes)))
        y = 1 + X @ rng.normal(0, np.repeat(widths, sizes)) + rng.normal(0, noise, len(X))
        found[name] = Cases(X[:50], y[:50], sizes[0], X[50:], y[50:])
    return found


def read_cases(files: Sequence[Path], p1: int, format: TableFormat = DEFAULT_FORMAT) -> Cases:
    train_x, train_y, test_x, test_y = files
    (names, X), (test_names, X_test) = read_inputs(train_x, format), read_inputs(test_x, format)
    # The same number is another case's row in a file with no header, so rows are skipped only among the inputs.
    whole = replace(format, skip_rows=())
    y, y_test = read_responses(train_y, whole), read_responses(test_y, whole)
    for inputs, responses, x_path, y_path in ((X, y, train_x, train_y), (X_test, y_test, test_x, test_y)):
        if len(inputs) != len(responses):
            raise Refusal(f"{x_path} has {len(inputs)} cases, but {y_path} has {len(responses)} responses")
        if len(inputs) < 2:
            raise Refusal(f"{x_path} must have at least 2 cases")
    if X.shape[1] != X_test.shape[1]:
        raise Refusal(f"{train_x} has {X.shape[1]} inputs, but {test_x} has {X_test.shape[1]}")
    if names and test_names and names != test_names:
        if set(names) != set(test_names):
            names, test_names = list(map(name_key, names)), list(map(name_key, test_names))
        unmatched = sorted(set(names) ^ set(test_names))
        repeated = [name for name in names if names.count(name) > 1]
        if odd := unmatched + repeated:
            raise Refusal(f"the inputs of {train_x} and {test_x} do not match by name: see {odd[0]!r}")
        X_test = X_test[:, [test_names.index(name) for name in names]]
    if not 0 < p1 < X.shape[1]:
        raise Refusal(f"--p1 must leave some of the {X.shape[1]} inputs in each group, but is {p1}")
    return Cases(X, y, p1, X_test, y_test)


def read_inputs(path: Path, format: TableFormat = DEFAULT_FORMAT) -> tuple[list[str], Array]:
    """Like `read.table(path, head=TRUE)`, or as a table if the file is named as one."""
    if path.suffix.lower() in TABLE_SUFFIXES:
        table = read_table(path, numbers=True, complete=True, format=format)
        return list(table.columns), table.to_numpy()
    return _columns(path, _lines(path, format), format)


def read_responses(path: Path, format: TableFormat = DEFAULT_FORMAT) -> Array:
    """Like `scan(path)`: numbers separated by any white space. Or one column under a name."""
    if path.suffix.lower() == ".xlsx":
        names, values = read_inputs(path, format)
    else:
        lines = _lines(path, format)
        if not _has_header(lines, format):
            with reading(path):
                return np.concatenate([_finite(_split(line), number, format) for number, line in lines.items()])
        is_table = path.suffix.lower() in TABLE_SUFFIXES
        names, values = read_inputs(path, format) if is_table else _columns(path, lines, format)
    if len(names) != 1:
        raise Refusal(f"{path} must hold one column of responses, not the {len(names)} columns {names!r:.80}")
    return values[:, 0]


def _lines(path: Path, format: TableFormat) -> dict[int, str]:
    """The lines that hold more than a comment, by their numbers."""
    data = read_bytes(path, MAX_BYTES)
    with reading(path):
        text = decode(data, replace(format, sheet=None))  # --sheet is for those of the four files that are workbooks
        lines = enumerate(text.splitlines(), start=1)
        found = {n: line for n, line in lines if n not in format.skip_rows and line.strip()[:1] not in ("", "#")}
        if not found:
            raise Refusal("it is empty")
    return found


def _columns(path: Path, lines: dict[int, str], format: TableFormat) -> tuple[list[str], Array]:
    """The names, if there are any, and the values. A header one field short means that each line has a row name."""
    header = lines[min(lines)] if _has_header(lines, format) else None
    rows = {number: _split(line) for number, line in lines.items()}
    with reading(path):
        names = [] if header is None else [_unquote(name) for name in rows.pop(min(rows))]
        if not rows:
            raise Refusal("it has no cases below its header")
        first = min(rows)
        if header is not None and "\t" in lines[first].strip():
            names = _names_between_tabs(header, names, len(rows[first]))
        has_row_names = bool(names) and len(rows[first]) == len(names) + 1
        expected = len(names) + has_row_names or len(rows[first])
        for number, fields in rows.items():
            if len(fields) != expected:
                raise Refusal(f"line {number} has {len(fields)} fields, not {expected}")
        if has_row_names:
            _check_row_names([fields.pop(0) for fields in rows.values()], format)
        return names, np.array([_finite(fields, number, format) for number, fields in rows.items()])


def _has_header(lines: dict[int, str], format: TableFormat) -> bool:
    """R would take a first line of numbers for names, and lose that case. Here only quotes make them names."""
    first, *following = (_split(line) for line in islice(lines.values(), 2))
    if np.isnan(_numbers(first, format)).any():
        return True
    quoted = [field != _unquote(field) for field in first]
    if not any(quoted) or not following:
        return False
    return not all(quoted) or len(following[0]) != len(first) or following[0][-1] == _unquote(following[0][-1])


def _names_between_tabs(header: str, words: list[str], width: int) -> list[str]:
    """Where tabs separate the values, a name may hold spaces. `words` are the header's fields between any spaces."""
    names = [_unquote(name.strip()) for name in header.strip().split("\t") if name.strip()]
    return names if len(names) in (width, width - 1) and ("\t" in header or width == 1) else words


def _check_row_names(labels: list[str], format: TableFormat) -> None:
    """Refuse a first column that is more likely an input whose name is missing."""
    bare = [label for label in labels if label == _unquote(label)]
    is_input = any(not label.isdigit() and not np.isnan(_numbers([label], format)[0]) for label in bare)
    if is_input or len(set(labels)) < len(labels):
        raise Refusal("its header is one name short, but its first column does not hold row names: name every column")


def _split(line: str) -> list[str]:
    """The fields between white space, with their quotes. A # starts a comment."""
    return [field for field in FIELD.findall(line) if field[0] != "#"]


def _unquote(field: str) -> str:
    return field[1:-1] if len(field) > 1 and field[0] == field[-1] and field[0] in "\"'" else field


def _numbers(fields: list[str], format: TableFormat) -> Array:
    """The fields' values, with NaN for any that is not a number."""
    if format.decimal != ",":
        with suppress(ValueError):  # plain numbers are much quicker to read at once
            return np.array(fields, np.float64)
    return np.array([parse_number(_unquote(field), format.decimal or ".") for field in fields])


def _finite(fields: list[str], line: int, format: TableFormat) -> Array:
    values = _numbers(fields, format)
    wrong = ~np.isfinite(values)
    if wrong.any():
        example = f"-1234{format.decimal or '.'}5"
        raise Refusal(f"line {line}: {fields[wrong.argmax()]!r:.60} is not a finite number like {example}")
    if format.missing:
        missing = np.isin(values, _numbers(list(format.missing), format))
        if missing.any():
            raise Refusal(f"line {line}: {fields[missing.argmax()]!r:.60} marks a missing value, and none may be")
    return values
