"""A linear model of a table's columns: fitted from a table, stored as JSON, and applied to other tables by name."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
import pandas as pd
import scipy  # which loads `special` on first use
from msgspec import Meta, to_builtins

from regression.errors import Refusal
from regression.solvers.least_squares import Array
from regression.solvers.spread import Spread
from regression.storage import blaming, converted, read_json, write_json
from regression.tables.format import DEFAULT_FORMAT, TableFormat
from regression.tables.reading import (
    Table,
    check_complete,
    check_flag,
    check_magnitudes,
    count_missing,
    load_table,
    reading,
    to_matrix,
)
from regression.tables.reading.cells import MISSING_NUMBER, match_levels

FORMAT, VERSION = "stew-regression-model", 2
MAX_SPREAD_CELLS = 4_000_000  # about 110 MB of JSON
INDENTED_CELLS = 10_000  # no one reads a larger spread, and indenting takes several times as long

Number = Annotated[float, Meta(gt=-1e300, lt=1e300)]
Size = Annotated[float, Meta(ge=0, lt=1e300)]


@dataclass(frozen=True)
class SavedSpread:
    """A `Spread` about the model's means. Lists are in the order of the coded columns."""

    freedom: Annotated[float, Meta(gt=0.5, lt=1e300)]
    noise: Size
    diagonal: list[Size]
    factors: list[list[Number]]
    amounts: list[Number]
    variances: list[Size]  # of the columns, for the doubt that a missing cell adds

    @classmethod
    def of(cls, spread: Spread, variances: Array) -> Self | None:
        """None if it is too large to store."""
        if spread.factors.size > MAX_SPREAD_CELLS:
            return None
        arrays = spread.diagonal, spread.factors, spread.amounts, variances
        return cls(spread.freedom, spread.noise, *(array.tolist() for array in arrays))

    def fits(self, columns: int) -> bool:
        lengths = {len(self.diagonal), len(self.variances), *map(len, self.factors)}
        return lengths == {columns} and len(self.factors) == len(self.amounts) > 0

    def intervals(self, X: Array, missing: Array, coef: Array, means: Array, fitted: Array, level: float) -> Array:
        """(n, 2). A missing cell is taken to vary as its column does, apart from the other columns."""
        arrays = map(np.array, (self.diagonal, self.factors, self.amounts))
        spread = Spread(self.freedom, self.noise, means, *arrays)
        unseen = missing @ ((coef**2 + spread.of_weights()) * self.variances)
        return spread.intervals(fitted, spread.of_rows(X) + unseen, level)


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
    # What a row's weighted sum is: the prediction, the log odds of 1, or the utility of an alternative in its set.
    link: Literal["identity", "logit", "choice"] = "identity"
    spread: SavedSpread | None = None
    set_column: str | None = None  # of a model of choices
    available: str | None = None  # its column of what is on offer, if it has one

    def save(self, path: Path) -> None:
        stored = to_builtins(self)
        try:
            converted(stored, SavedModel)
        except Refusal as error:
            raise Refusal(
                f"the model cannot be saved, as a number is out of range ({error}): rescale the columns"
            ) from None
        is_long = self.spread is not None and len(self.spread.amounts) * len(self.means) > INDENTED_CELLS
        write_json(path, FORMAT, stored, VERSION, indent=None if is_long else 1)

    @classmethod
    def load(cls, path: Path) -> Self:
        # Models without this field were fitted with NA missing in every column.
        stored = {"missing": list(MISSING_NUMBER)} | read_json(path, FORMAT, VERSION)
        with blaming(path):
            model = converted(stored, cls)
            for listed in (model.predictors, model.missing, *model.levels.values()):
                if len(set(listed)) < len(listed):
                    raise Refusal(f"it lists a name twice in {listed!r:.80}")
        with reading(path):
            names = to_matrix(pd.DataFrame(columns=model.predictors), model.levels)[1]
        if not set(names) == set(model.coefficients) == set(model.means) or set(model.levels) - set(model.predictors):
            raise Refusal(f"{path} is damaged: its predictors, levels, coefficients and means do not match")
        if model.spread is not None and not (model.link == "identity" and model.spread.fits(len(names))):
            raise Refusal(f"{path} is damaged: its spread does not match its coefficients")
        if (model.link == "choice") != (model.set_column is not None) or (model.available and not model.set_column):
            raise Refusal(f"{path} is damaged: a model of choices, and no other, has a set_column")
        return model

    def predict(
        self, path: Path, format: TableFormat = DEFAULT_FORMAT, level: float | None = None
    ) -> tuple[pd.DataFrame, dict[str, int]]:
        """The predictions for a table, by the rows' numbers, and the count of missing cells by column.

        With a `level`, the ends of the intervals follow. An empty line between rows has NaN, so that the predictions
        line up with the file.
        """
        if level is not None and self.spread is None:
            cause = "it is too large" if self.model == "bayesian-stew" else "only bayesian-stew has them"
            raise Refusal(f"this {self.model} model was saved without intervals, as {cause}")
        sets, flags = ([] if name is None else [name] for name in (self.set_column, self.available))
        table = load_table(
            path,
            [*self.predictors, *sets, *flags],
            numbers=[name for name in [*self.predictors, *flags] if name not in self.levels],
            categories=[*self.levels, *sets],
            format=replace(format, missing=(*self.missing, *format.missing)),
        )
        rows = table.frame.index.union(pd.Index(table.empty_rows, dtype=int))
        with reading(path):
            if rows.empty:
                raise Refusal("it has no rows below its header")
            if table.frame.shape[1] != len(self.predictors) + len(sets) + len(flags):
                raise Refusal(f"it needs one column for each of {self.predictors!r:.200}")
            frame = table.frame.iloc[:, : len(self.predictors)].set_axis(self.predictors, axis=1).reindex(rows)
            check_magnitudes(table.frame)
            if self.link == "choice":
                predictions, missing = self._choice_probabilities(table, frame), {}
            else:
                frame = self._in_known_levels(frame)
                missing = count_missing(frame)
        if self.link != "choice":
            predictions = self._predictions(frame, level)
        gaps = pd.Index([row for row in table.empty_lines if row < rows[-1]], dtype=int)
        return predictions.reindex(rows.union(gaps)), missing

    def _in_known_levels(self, frame: pd.DataFrame) -> pd.DataFrame:
        matched = frame.copy(deep=False)
        for name, levels in self.levels.items():
            matched[name] = match_levels(frame[name], levels)
        return matched

    def _predictions(self, frame: pd.DataFrame, level: float | None = None) -> pd.DataFrame:
        X, names, _ = to_matrix(frame, self.levels)
        means = np.array([self.means[name] for name in names])
        coef = np.array([self.coefficients[name] for name in names])
        missing = np.isnan(X)
        np.copyto(X, means, where=missing)
        fitted = X @ coef + self.intercept
        columns = {f"predicted_{self.target}": scipy.special.expit(fitted) if self.link == "logit" else fitted}
        if level is not None and self.spread is not None:
            lower, upper = self.spread.intervals(X, missing, coef, means, fitted, level).T
            columns |= {f"lower_{100 * level:g}": lower, f"upper_{100 * level:g}": upper}
        return pd.DataFrame(columns, frame.index)

    def _choice_probabilities(self, table: Table, frame: pd.DataFrame) -> pd.DataFrame:
        """Within each set. An alternative that is not on offer has 0, and a row without a set has none."""
        labels = table.settle_levels(table.frame.iloc[:, [len(self.predictors)]]).iloc[:, 0].dropna()
        offered = labels
        if self.available is not None:
            flags = table.frame.iloc[:, -1].loc[labels.index]
            check_flag(flags)
            check_complete(flags.to_frame(), ", and the model needs 0 or 1 there in every row")
            offered = labels[flags == 1]
        attributes = self._in_known_levels(frame.loc[offered.index])
        check_complete(attributes, ", and an alternative on offer needs all its attributes")
        utility = self._predictions(attributes)
        odds = np.exp(utility - utility.groupby(offered).transform("max"))
        return (odds / odds.groupby(offered).transform("sum")).reindex(labels.index, fill_value=0.0)


def check_replaceable(path: Path) -> None:
    """Refuse a place for a model that holds anything else."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    refusal = Refusal(f"{path} exists, and is not a model to replace: choose another --out")
    if not path.is_file():
        raise refusal
    try:
        read_json(path, FORMAT, VERSION)
    except Refusal:
        raise refusal from None
