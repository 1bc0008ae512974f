"""Training and test cases: from text files in the forms that R reads, or generated as stand-ins."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from regression.errors import Refusal
from regression.least_squares import Array
from regression.seeding import seed_sequence
from regression.storage import read_bytes
from regression.tables import read_table, reading

MAX_BYTES = 100 * 2**20
FIELD = re.compile(r""""[^"]*"|'[^']*'|#.*|[^\s#]+""")
# The sizes of the groups are the assignment's. In the first, one group matters much more; in the second, neither.
STAND_INS = {"stand-in-1": ((15, 20), (0.6, 0.1), 0.7), "stand-in-2": ((20, 20), (0.25, 0.25), 1.0)}


class Cases(NamedTuple):
    X: Array
    y: Array
    p1: int
    X_test: Array
    y_test: Array


def stand_ins(seed: int) -> dict[str, Cases]:
    """Two data sets with the shapes of the assignment's: 50 training cases and 1,000 test cases."""
    found = {}
    for name, (sizes, widths, noise) in STAND_INS.items():
        rng = np.random.default_rng(seed_sequence(seed, name))
        X = rng.normal(size=(1050, sum(sizes)))
        y = 1 + X @ rng.normal(0, np.repeat(widths, sizes)) + rng.normal(0, noise, len(X))
        found[name] = Cases(X[:50], y[:50], sizes[0], X[50:], y[50:])
    return found


def read_cases(files: Sequence[Path], p1: int) -> Cases:
    train_x, train_y, test_x, test_y = files
    (names, X), (test_names, X_test) = read_inputs(train_x), read_inputs(test_x)
    y, y_test = read_responses(train_y), read_responses(test_y)
    for inputs, responses, x_path, y_path in ((X, y, train_x, train_y), (X_test, y_test, test_x, test_y)):
        if len(inputs) != len(responses):
            raise Refusal(f"{x_path} has {len(inputs)} cases, but {y_path} has {len(responses)} responses")
        if len(inputs) < 2:
            raise Refusal(f"{x_path} must have at least 2 cases")
    if X.shape[1] != X_test.shape[1]:
        raise Refusal(f"{train_x} has {X.shape[1]} inputs, but {test_x} has {X_test.shape[1]}")
    if names and test_names and names != test_names:
        if odd := sorted(set(names) ^ set(test_names)) or [name for name in names if names.count(name) > 1]:
            raise Refusal(f"the inputs of {train_x} and {test_x} do not match by name: see {odd[0]!r}")
        X_test = X_test[:, [test_names.index(name) for name in names]]
    if not 0 < p1 < X.shape[1]:
        raise Refusal(f"--p1 must leave some of the {X.shape[1]} inputs in each group, but is {p1}")
    return Cases(X, y, p1, X_test, y_test)


def read_inputs(path: Path) -> tuple[list[str], Array]:
    """Like `read.table(path, head=TRUE)`: a header one field short means that each line starts with a row name."""
    if path.suffix.lower() == ".csv":
        table = read_table(path, numbers=True, complete=True)
        return list(table.columns), table.to_numpy()
    with reading(path):
        lines = _fields(path)
        first = next(iter(lines))
        # R would take a first line of numbers for names, and lose that case.
        names = [] if np.isfinite(_numbers(lines[first])).all() else [name.strip("\"'") for name in lines.pop(first)]
        if not lines:
            raise Refusal("it has no cases below its header")
        width = len(next(iter(lines.values())))
        skip = width == len(names) + 1 and bool(names)
        expected = len(names) + skip or width
        for number, fields in lines.items():
            if len(fields) != expected:
                raise Refusal(f"line {number} has {len(fields)} fields, not {expected}")
        return names, np.array([_finite(fields[skip:], number) for number, fields in lines.items()])


def read_responses(path: Path) -> Array:
    """Like `scan(path)`: numbers separated by any white space."""
    with reading(path):
        return np.concatenate([_finite(fields, number) for number, fields in _fields(path).items()])


def _fields(path: Path) -> dict[int, list[str]]:
    """The fields of each line that has any, by its number. A # starts a comment."""
    lines = enumerate(read_bytes(path, MAX_BYTES).decode("utf-8-sig").splitlines(), start=1)
    split = ((number, [field for field in FIELD.findall(line) if field[0] != "#"]) for number, line in lines)
    if not (found := {number: fields for number, fields in split if fields}):
        raise Refusal("it is empty")
    return found


def _numbers(fields: list[str]) -> Array:
    try:
        return np.array(fields, np.float64)
    except ValueError:
        return np.array([np.nan])


def _finite(fields: list[str], line: int) -> Array:
    if not np.isfinite(values := _numbers(fields)).all():
        wrong = next(field for field in fields if not np.isfinite(_numbers([field])).all())
        raise Refusal(f"line {line}: {wrong!r:.60} is not a finite number like -1234.5")
    return values
