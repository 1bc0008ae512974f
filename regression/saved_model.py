"""A linear model of a table's columns: fitted from a table, stored as JSON, and applied to other tables by name."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from regression.errors import Refusal
from regression.storage import read_json, write_json
from regression.tables import read_table, reading, to_matrix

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

    def save(self, path: Path) -> None:
        write_json(path, FORMAT, asdict(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = read_json(path, FORMAT)
        for name, valid in _VALID.items():
            if name not in stored or not valid(stored[name]):
                raise Refusal(f'{path} is damaged: its "{name}" is missing or wrong')
        model = cls(**{field.name: stored[field.name] for field in fields(cls)})
        with reading(path):
            names = to_matrix(pd.DataFrame(columns=model.predictors), model.levels)[1]
        if not set(names) == set(model.coefficients) == set(model.means) or set(model.levels) - set(model.predictors):
            raise Refusal(f"{path} is damaged: its predictors, levels, coefficients and means do not match")
        return model

    def predict(self, path: Path, decimal: str | None = None) -> tuple[pd.Series, int]:
        """The prediction for each row of a table, by the row's number, and how many cells were missing."""
        numbers = [name for name in self.predictors if name not in self.levels]
        frame = read_table(path, self.predictors, numbers=numbers, categories=list(self.levels), decimal=decimal)
        with reading(path):
            X, names, _ = to_matrix(frame.set_axis(self.predictors, axis=1), self.levels)
        means, coef = (np.array([table[name] for name in names], float) for table in (self.means, self.coefficients))
        np.copyto(X, means, where=np.isnan(X))
        return pd.Series(X @ coef + self.intercept, frame.index), int(frame.isna().to_numpy().sum())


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
}
