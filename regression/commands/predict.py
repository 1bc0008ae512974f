"""`stew-regression predict`."""

import math
import sys
from pathlib import Path

from regression.commands.output import describe_imputed
from regression.storage import to_csv
from regression.tables.format import DEFAULT_FORMAT, TableFormat
from regression.terminal import printable


def predict(model: Path, file: Path, /, *, format: TableFormat = DEFAULT_FORMAT) -> None:
    """Print a saved model's predictions as CSV, one line for each row of a table.

    Parameters
    ----------
    model
        A file from fit --out.
    file
        A table with the model's predictors, in any order.
    """
    from regression.tables.saved_model import SavedModel

    fitted = SavedModel.load(model)
    predictions, missing = fitted.predict(file, format)
    lines = (() if math.isnan(value) else (value,) for value in predictions.tolist())
    sys.stdout.write(to_csv([printable(f"predicted_{fitted.target}")], lines))
    if missing:
        print(printable(describe_imputed(missing)), file=sys.stderr)
