"""Whatever is given by name is matched by name, or refused. It is never read by position."""

from collections.abc import Iterable, Set
from typing import Any

import numpy as np

from regression.errors import Refusal
from regression.solvers.least_squares import NO_COLUMNS, Rows

NO_NAMES = (
    "but the columns have no names: fit a data frame whose column names are text"
    ' (in a pipeline, call set_output(transform="pandas")), or give a list'
)


def column_names(X: Any) -> list[str] | None:
    """As in scikit-learn, only a data frame whose columns are all labelled with text has names."""
    names = list(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def by_column(what: str, given: Any, p: int, names: Iterable[str] | None, default: Any = None) -> Any:
    """The values of a dict or Series in the order of the p columns. Anything else is in that order already.

    Without a `default`, every column needs a value.
    """
    if not hasattr(given, "keys"):
        return given
    keys = list(given.keys())
    values = [default] * p
    for key, place in zip(keys, column_places(what, keys, p, names, every=default is None), strict=True):
        values[place] = given[key]
    return values


def column_places(what: str, columns: Iterable[Any], p: int, names: Iterable[str] | None, every: bool = True) -> Rows:
    """The places of `columns`, which lists none twice, by name or by its place from 0. By default it lists all."""
    listed = list(columns)
    known: list[Any] = list(range(p))
    if any(isinstance(column, str) for column in listed):
        if names is None:
            raise Refusal(f"{what} must be matched to the columns by name, {NO_NAMES}")
        known = list(names)
    place_of = dict(zip(range(p), range(p), strict=True)) | dict(zip(known, range(p), strict=True))
    places = [place_of.get(column, -1) for column in listed]
    unknown = [column for column in listed if column not in place_of]
    if every:
        wanted = f"{what} must list each of the {p} columns once, by name or from 0"
        unlisted = [known[place] for place in set(range(p)) - set(places)]
        if unmatched := sorted(map(str, unknown + unlisted)):
            raise Refusal(f"{wanted}, but its labels and the columns' differ in {unmatched!r:.200}")
    elif unknown:
        there = f"0 to {p - 1}" if names is None else f"{list(names)!r:.200}"
        raise Refusal(f"{what} must name columns of X, but there is no {unknown[0]!r:.80} among {there}")
    if len(set(places)) < len(places):
        raise Refusal(f"{what} must list a column only once, but lists one twice")
    return np.array(places, np.intp)


def some_columns(what: str, columns: Any, p: int, names: Iterable[str] | None) -> Rows:
    """The places of none, one or a list of the columns, by name or from 0, or of those that a mask marks."""
    if columns is None:
        return NO_COLUMNS
    if hasattr(columns, "keys") and any(isinstance(label, str) for label in columns.keys()):  # noqa: SIM118
        raise Refusal(f"{what} must be a list of columns, not a value for each name")
    listed = np.ravel(np.asarray(list(columns) if isinstance(columns, Set) else columns, object))
    if any(isinstance(column, bool | np.bool_) for column in listed):
        if len(listed) != p or not all(isinstance(column, bool | np.bool_) for column in listed):
            raise Refusal(f"{what} must be a list of columns, or True or False for each of the {p}")
        return np.flatnonzero(listed)
    return column_places(what, listed, p, names, every=False)


def check_row_labels(X: Any, **others: Any) -> None:
    """Refuse pandas objects that have the same row labels in different orders.

    Rows are paired by position, as in scikit-learn. Such objects were sorted apart, and would be paired wrongly.
    """
    indexes = [(name, given.index) for name, given in {"X": X, **others}.items() if hasattr(given, "iloc")]
    for name, index in indexes[1:]:
        first_name, first = indexes[0]
        if len(index) == len(first) and not index.equals(first) and index.isin(first).all() and first.isin(index).all():
            raise Refusal(
                f"{name} has the row labels of {first_name} in another order: pass {name}.loc[{first_name}.index]"
                f" to pair the rows by label, or {name}.to_numpy() to pair them by position"
            )
