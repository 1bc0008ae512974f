"""`stew-regression fit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from regression.commands.options import DEFAULT_FIT_OPTIONS, FitOptions, Names
from regression.commands.output import describe_imputed, finite_or_none, print_errors, print_json, print_notes, sign_of
from regression.methods import BY_OPTION, LOGISTIC
from regression.storage import save_figure
from regression.tables.format import DEFAULT_FORMAT, TableFormat
from regression.terminal import print_table, printable

COMPARED_COLUMNS = 60  # comparing takes about 500 paths, so past this it waits to be asked for

if TYPE_CHECKING:
    from regression.tables.fit import TableFit
    from regression.tables.observations import Observations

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
    weights: str | None = None,
    model: Model | None = None,
    out: Path | None = None,
    plot: Path | None = None,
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
    weights
        A column of relative weights, such as a survey's. Their scale does not matter.
    model
        By default bayesian-stew; logistic-stew for yes or no; else stew with --alpha, --groups or learned directions.
    out
        Where to save the model, for predict.
    plot
        A .png, .svg or .pdf file for the weights, with their intervals or along their path.
    """
    from regression.tables import fit as table_fit
    from regression.tables.observations import load_observations
    from regression.tables.saved_model import check_replaceable

    if out is not None:
        check_replaceable(out)
    if plot is not None:
        from regression.tables.plots import check_plot_file

        check_plot_file(plot, others=[file, out])
    data = load_observations(
        file, target, predictors, categories=options.categories, groups=groups, weights=weights, format=format
    )
    request = table_fit.FitRequest.of(data, model, options.alpha, options.directions)
    fitted = table_fit.TableFit(data, request)
    if out is not None:
        fitted.saved(format.missing).save(out)
    if plot is not None:
        save_figure(plot, fitted.figure())
    rows, columns = data.X.shape
    comparing = rows > 2 and columns <= COMPARED_COLUMNS if options.compare is None else options.compare
    errors = table_fit.compare(data, request) if comparing else {}
    measure = "log-loss" if request.method is LOGISTIC else "mean squared error"
    if options.json:
        print_json(_as_json(fitted) | {"cv_measure": measure}, fitted.notes(), errors)
        return
    _print_counts(data)
    _print_weights(fitted)
    print_notes(fitted.notes())
    print_errors(measure, errors)
    for what, where in {"model": out, "plot": plot}.items():
        if where is not None:
            print(printable(f"The {what} is in {where}"))


def _as_json(fitted: "TableFit") -> dict[str, Any]:
    data, std_errors, intervals = fitted.data, None, None
    if fitted.posterior:
        std_errors = {
            name: finite_or_none(each) for name, each in fitted.by_name(fitted.posterior.std_errors()).items()
        }
        ends = fitted.by_name(fitted.posterior.intervals())
        intervals = {name: list(map(finite_or_none, pair)) for name, pair in ends.items()}
    return {
        "model": fitted.request.method.option,
        "target": data.target,
        "rows": len(data.y),
        "effective_rows": len(data.y) if data.weights is None else data.weights.sum(),
        "dropped_rows": data.dropped_rows,
        "weightless_rows": data.weightless_rows,
        "imputed_cells": sum(data.missing_cells.values()),
        "imputed_by_column": data.missing_cells,
        "left_out": list(data.left_out),
        "alpha": fitted.tuned.alpha,
        "intercept": fitted.tuned.fit.intercept,
        "coefficients": fitted.by_name(fitted.coef),
        "std_errors": std_errors,
        "intervals": intervals,
        "directions": None if fitted.directions is None else fitted.by_name(fitted.directions),
    }


def _print_counts(data: "Observations") -> None:
    from regression.tables.observations import describe_left_out

    counts = f"{len(data.y)} rows used, {data.dropped_rows} dropped for lack of a target."
    print(printable(f"{counts} {describe_imputed(data.missing_cells)}"))
    if data.weights is not None:
        print(f"Weighted, they count as {data.weights.sum():.1f} rows. {data.weightless_rows} more have weight 0.")
    if data.left_out:
        print(printable(describe_left_out(data.left_out)))
    print()


def _print_weights(fitted: "TableFit") -> None:
    columns: dict[str, Any] = {"predictor": fitted.data.names, "weight": fitted.coef}
    if fitted.posterior:
        lower, upper = fitted.posterior.intervals().T
        columns |= {"standard error": fitted.posterior.std_errors(), "95% from": lower, "to": upper}
    columns["direction"] = [""] * len(fitted.coef) if fitted.directions is None else map(sign_of, fitted.directions)
    intercept = ("(intercept)", fitted.tuned.fit.intercept, *[""] * (len(columns) - 2))
    print_table(fitted.title, columns, [intercept, *zip(*columns.values(), strict=True)])
