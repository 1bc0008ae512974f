"""A linear model of a table's columns: fitted from a table, stored as JSON, and applied to other tables by name."""

from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from regression.errors import Refusal
from regression.storage import read_json, write_json
from regression.tables.format import DEFAULT_FORMAT, TableFormat
from regression.tables.reading import check_magnitudes, count_missing, load_table, reading, to_matrix
from regression.tables.reading.cells import MISSING_NUMBER, match_levels

FORMAT = "stew-regression-model"


@dataclass(frozen=True)
class SavedModel:
    model: str
    alpha: float | None
    target: str
    predictors: list[str]  # the table's columns
    levels: dict[str, list[str]]  # of those that are categories
    intercept: float
    coefficients: dict[str, float]  # by coded column
    means: dict[str, float]  # by coded column; they stand in for missing cells
    missing: list[str]  # the marks of a missing value that the fit was given

    def save(self, path: Path) -> None:
        stored = asdict(self)
        for name, valid in _VALID.items():
            if not valid(stored[name]):
                raise Refusal(f'the model cannot be saved, as its "{name}" is out of range: rescale the columns')
        write_json(path, FORMAT, stored)

    @classmethod
    def load(cls, path: Path) -> Self:
        # Models without this field were fitted with NA missing in every column.
        stored: dict[str, Any] = {"missing": list(MISSING_NUMBER)} | read_json(path, FORMAT)
        for name, valid in _VALID.items():
            if name not in stored or not valid(stored[name]):
                raise Refusal(f'{path} is damaged: its "{name}" is missing or wrong')
        model = cls(**{field.name: stored[field.name] for field in fields(cls)})
        with reading(path):
            names = to_matrix(pd.DataFrame(columns=model.predictors), model.levels)[1]
        if not set(names) == set(model.coefficients) == set(model.means) or set(model.levels) - set(model.predictors):
            raise Refusal(f"{path} is damaged: its predictors, levels, coefficients and means do not match")
        return model

    def predict(self, path: Path, format: TableFormat = DEFAULT_FORMAT) -> tuple[pd.Series, dict[str, int]]:
        """The prediction for each row of a table, by the row's number, and the count of missing cells by column.

        An empty line between rows has NaN, so that the predictions line up with the file.
        """
        table = load_table(
            path,
            self.predictors,
            numbers=[name for name in self.predictors if name not in self.levels],
            categories=list(self.levels),
            format=replace(format, missing=(*self.missing, *format.missing)),
        )
        rows = table.frame.index.union(pd.Index(table.empty_rows, dtype=int))
        with reading(path):
            if rows.empty:
                raise Refusal("it has no rows below its header")
            if table.frame.shape[1] != len(self.predictors):
                raise Refusal(f"it needs one column for each of {self.predictors!r:.200}")
            frame = table.frame.set_axis(self.predictors, axis=1).reindex(rows)
            for name, levels in self.levels.items():
                frame[name] = match_levels(frame[name], levels)
            check_magnitudes(table.frame)
            X, names, _ = to_matrix(frame, self.levels)
        means, coef = (np.array([values[name] for name in names], float) for values in (self.means, self.coefficients))
        np.copyto(X, means, where=np.isnan(X))
        gaps = pd.Index([row for row in table.empty_lines if row < rows[-1]], dtype=int)
        return pd.Series(X @ coef + self.intercept, rows).reindex(rows.union(gaps)), count_missing(frame)


def check_replaceable(path: Path) -> None:
    """Refuse a place for a model that holds anything else."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    refusal = Refusal(f"{path} exists, and is not a model to replace: choose another --out")
    if not path.is_file():
        raise refusal
    try:
        read_json(path, FORMAT)
    except Refusal:
        raise refusal from None


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e300


def _is_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value) and len(set(value)) == len(value)


def _is_numbers(value: Any) -> bool:
    return isinstance(value, dict) and all(map(_is_number, value.values()))


_VALID = {
    "model": lambda value: isinstance(value, str),
    "alpha": lambda value: value is None or _is_number(value),
    "target": lambda value: isinstance(value, str),
    "predictors": _is_names,
    "levels": lambda value: isinstance(value, dict) and all(map(_is_names, value.values())),
    "intercept": _is_number,
    "coefficients": _is_numbers,
    "means": _is_numbers,
    "missing": _is_names,
}
