"""`stew-regression fit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from regression.commands.options import DEFAULT_FIT_OPTIONS, FitOptions, Names
from regression.commands.output import describe_imputed, print_errors, print_json, print_notes, sign_of
from regression.methods import BY_OPTION
from regression.tables.format import DEFAULT_FORMAT, TableFormat
from regression.terminal import print_table, printable

COMPARED_COLUMNS = 60  # comparing takes about 500 paths, so past this it waits to be asked for

if TYPE_CHECKING:
    Model = str
else:
    Model = Literal[tuple(BY_OPTION)]


def fit(
    file: Path,
    /,
    *,
    target: str,
    predictors: Names | None = None,
    groups: str | None = None,
    model: Model = "stew",
    out: Path | None = None,
    options: FitOptions = DEFAULT_FIT_OPTIONS,
    format: TableFormat = DEFAULT_FORMAT,
) -> None:
    """Fit a linear model to a table.

    Parameters
    ----------
    file
        A table with a header: delimited text, or an .xlsx workbook.
    target
        The column to predict. Rows without it are dropped.
    predictors
        By default all the other columns. A missing cell gets its column's mean.
    groups
        A column that names rows which belong together, such as one person's. They share a fold.
    model
        What to fit.
    out
        Where to save the model, for predict.
    """
    from regression.tables import fit as table_fit
    from regression.tables import saved_model
    from regression.tables.observations import describe_left_out, load_observations

    if out is not None:
        saved_model.check_replaceable(out)
    request = table_fit.FitRequest(BY_OPTION[model], options.alpha, options.signs())
    data = load_observations(file, target, predictors, categories=options.categories, groups=groups, format=format)
    fitted, directions = table_fit.fit_observations(data, request, format.missing)
    if out is not None:
        fitted.save(out)
    rows, columns = data.X.shape
    comparing = rows > 2 and columns <= COMPARED_COLUMNS if options.compare is None else options.compare
    errors = table_fit.compare(data, request) if comparing else {}
    notes = table_fit.notes(data)
    if options.json:
        result = {
            "model": model,
            "target": fitted.target,
            "rows": rows,
            "dropped_rows": data.dropped_rows,
            "imputed_cells": sum(data.missing_cells.values()),
            "imputed_by_column": data.missing_cells,
            "left_out": list(data.left_out),
            "alpha": fitted.alpha,
            "intercept": fitted.intercept,
            "coefficients": fitted.coefficients,
            "directions": directions,
        }
        print_json(result, notes, errors)
        return
    counts = f"{rows} rows used, {data.dropped_rows} dropped for lack of a target."
    print(printable(f"{counts} {describe_imputed(data.missing_cells)}"))
    if data.left_out:
        print(printable(describe_left_out(data.left_out)))
    weights = [(name, weight, sign_of((directions or {}).get(name))) for name, weight in fitted.coefficients.items()]
    print()
    print_table(
        f"{fitted.target} by {model}" + ("" if fitted.alpha is None else f", alpha = {fitted.alpha:.6g}"),
        ("predictor", "weight", "direction"),
        [("(intercept)", fitted.intercept, ""), *weights],
    )
    print_notes(notes)
    print_errors("mean squared error", errors)
    if out is not None:
        print(printable(f"The model is in {out}"))
