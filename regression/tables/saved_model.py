"""A linear model of a table's columns: fitted from a table, stored as JSON, and applied to other tables by name."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, Self

import numpy as np
import pandas as pd
from msgspec import Meta

from regression.errors import Refusal
from regression.storage import blaming, converted, read_json, write_json
from regression.tables.format import DEFAULT_FORMAT, TableFormat
from regression.tables.reading import check_magnitudes, count_missing, load_table, reading, to_matrix
from regression.tables.reading.cells import MISSING_NUMBER, match_levels

FORMAT = "stew-regression-model"

Number = Annotated[float, Meta(gt=-1e300, lt=1e300)]


@dataclass(frozen=True)
class SavedModel:
    model: str
    alpha: Number | None
    target: str
    predictors: list[str]  # the table's columns
    levels: dict[str, list[str]]  # of those that are categories
    intercept: Number
    coefficients: dict[str, Number]  # by coded column
    means: dict[str, Number]  # by coded column; they stand in for missing cells
    missing: list[str]  # the marks of a missing value that the fit was given

    def save(self, path: Path) -> None:
        stored = asdict(self)
        try:
            converted(stored, SavedModel)
        except Refusal as error:
            raise Refusal(
                f"the model cannot be saved, as a number is out of range ({error}): rescale the columns"
            ) from None
        write_json(path, FORMAT, stored)

    @classmethod
    def load(cls, path: Path) -> Self:
        # Models without this field were fitted with NA missing in every column.
        stored = {"missing": list(MISSING_NUMBER)} | read_json(path, FORMAT)
        with blaming(path):
            model = converted(stored, cls)
            for listed in (model.predictors, model.missing, *model.levels.values()):
                if len(set(listed)) < len(listed):
                    raise Refusal(f"it lists a name twice in {listed!r:.80}")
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
        means = np.array([self.means[name] for name in names])
        coef = np.array([self.coefficients[name] for name in names])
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
