"""`stew-regression predict`."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from regression.commands.output import describe_imputed
from regression.storage import to_csv
from regression.tables.format import DEFAULT_FORMAT, TableFormat
from regression.terminal import printable

DEFAULT_LEVEL = 0.95


def predict(
    model: Path,
    file: Path,
    /,
    *,
    intervals: Annotated[bool, Parameter(alias="--interval")] = False,
    level: float | None = None,
    format: TableFormat = DEFAULT_FORMAT,
) -> None:
    """Print a saved model's predictions as CSV, one line for each row of a table.

    Parameters
    ----------
    model
        A file from fit --out or choice --out.
    file
        A table with the model's predictors, in any order.
    intervals
        Add the ends of a 95% prediction interval. The model must be bayesian-stew.
    level
        Add intervals of another probability, such as 0.8.
    """
    from regression.tables.saved_model import SavedModel

    if intervals and level is None:
        level = DEFAULT_LEVEL
    predictions, missing = SavedModel.load(model).predict(file, format, level)
    sys.stdout.write(to_csv(map(printable, predictions.columns), ()))
    # Numbers need none of the care that `to_csv` takes over text, which would be most of the command's time.
    columns = [map(repr, column) for column in predictions.to_numpy().T.tolist()]
    print("\n".join(["" if cells[0] == "nan" else ",".join(cells) for cells in zip(*columns, strict=True)]))
    if missing:
        print(printable(describe_imputed(missing)), file=sys.stderr)
