"""The `stew-regression` command. Each subcommand imports its work when it runs, so that help is quick."""

import math
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from regression.errors import Refusal
from regression.storage import read_json, to_csv, to_json
from regression.studies.commands import app as study
from regression.terminal import print_table, printable, run_command

# Comparing takes about 500 paths, so past these sizes it waits to be asked for.
COMPARED_COLUMNS, COMPARED_CHOICE_CELLS = 60, 200_000

app = App(
    name="stew-regression",
    help="Regression with shrinkage toward equal weights (STEW).",
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
)
app.command(study)

Names = Annotated[list[str], Parameter(consume_multiple=1)]
Values = Annotated[tuple[float, ...], Parameter(consume_multiple=1)]
Decimal = Literal[".", ","] | None
Model = Literal[
    "stew", "stew-l1", "equal-weights", "total-variation", "ridge", "lasso", "elastic-net", "non-negative-lasso"
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Fitting:
    alpha: float | None = None
    """The strength of the penalty. By default it is chosen by cross-validation."""
    directions: Annotated[str, Parameter(allow_leading_hyphen=True)] = "correlation"
    """The expected sign of each weight: correlation, lasso, or a list such as +,-,+ in the order of the weights."""
    categories: Annotated[tuple[str, ...], Parameter(consume_multiple=1)] = ()
    """Columns to read as categories, whatever they look like."""
    decimal: Decimal = None
    """The decimal mark, if the file leaves it unclear."""
    compare: Annotated[bool | None, Parameter(negative="--no-compare")] = None
    """Show cross-validated errors beside the rivals'. By default, unless the table is large."""
    json: bool = False
    """Print one JSON object."""

    def signs(self) -> str | list[int]:
        if not re.fullmatch(r"[-+1, ]+", self.directions):
            return self.directions
        return [-1 if sign[0] == "-" else 1 for sign in re.findall(r"[+-]1?|1", self.directions)]


USUAL = Fitting()


@app.command(sort_key=0)
def fit(
    file: Path,
    /,
    *,
    target: str,
    predictors: Names | None = None,
    model: Model = "stew",
    out: Path | None = None,
    options: Fitting = USUAL,
) -> None:
    """Fit a linear model to a table.

    Parameters
    ----------
    file
        A table with a header, separated by commas, semicolons or tabs.
    target
        The column to predict. Rows without it are dropped.
    predictors
        By default all the other columns. A missing cell gets its column's mean.
    model
        What to fit.
    out
        Where to save the model, for predict.
    """
    from regression import saved_model, table_fit
    from regression.tables import load_problem

    if out is not None and out.is_file() and out.stat().st_size:
        try:
            read_json(out, saved_model.FORMAT)
        except ValueError:
            raise Refusal(f"{out} exists, and is not a model to replace: choose another --out") from None
    method = table_fit.Method(model, options.alpha, options.signs())
    problem = load_problem(file, target, predictors, categories=options.categories, decimal=options.decimal)
    fitted, directions = table_fit.fit_problem(problem, method)
    if out is not None:
        fitted.save(out)
    rows, columns = problem.X.shape
    comparing = rows > 2 and columns <= COMPARED_COLUMNS if options.compare is None else options.compare
    errors = table_fit.compare(problem, method) if comparing else {}
    if options.json:
        counts = {"rows": rows, "dropped_rows": problem.dropped_rows, "imputed_cells": problem.missing_cells}
        _print_json(
            {"model": model, "target": fitted.target, **counts, "left_out": problem.left_out, "alpha": fitted.alpha},
            {"intercept": fitted.intercept, "coefficients": fitted.coefficients, "directions": directions},
            errors=errors,
        )
        return
    print(f"{rows} rows used, {problem.dropped_rows} dropped for lack of a target. {_imputed(problem.missing_cells)}")
    if problem.left_out:
        print(printable(f"Left out as empty, or as labels of single rows: {', '.join(problem.left_out)}."))
    weights = [(name, weight, _sign((directions or {}).get(name))) for name, weight in fitted.coefficients.items()]
    print()
    print_table(
        f"{fitted.target} by {model}" + ("" if fitted.alpha is None else f", alpha = {fitted.alpha:.6g}"),
        ("predictor", "weight", "direction"),
        [("(intercept)", fitted.intercept, ""), *weights],
    )
    _print_errors("mean squared error", errors)
    if out is not None:
        print(printable(f"The model is in {out}"))


@app.command(sort_key=1)
def predict(model: Path, file: Path, /, *, decimal: Decimal = None) -> None:
    """Print a saved model's predictions for a table, as CSV.

    Parameters
    ----------
    model
        A file from fit --out.
    file
        A table with the model's predictors, in any order.
    decimal
        The decimal mark, if the file leaves it unclear.
    """
    from regression.saved_model import SavedModel

    fitted = SavedModel.load(model)
    predictions, missing = fitted.predict(file, decimal)
    sys.stdout.write(to_csv([printable(f"predicted_{fitted.target}")], zip(predictions.tolist(), strict=True)))
    if missing:
        print(_imputed(missing), file=sys.stderr)


@app.command(sort_key=2)
def choice(
    file: Path,
    /,
    *,
    set_column: Annotated[str, Parameter(name="--set")],
    chosen: str,
    predictors: Names,
    penalty: Literal["none", "stew", "ridge"] = "none",
    nonnegative: bool = False,
    options: Fitting = USUAL,
) -> None:
    """Fit a conditional logit to a table of choices.

    Parameters
    ----------
    file
        A table with one row for each alternative, in any order.
    set_column
        The column that names each row's choice set.
    chosen
        The column that is 1 (or yes, or true) in each set's chosen row, and 0 in the others.
    predictors
        The alternatives' attributes. A missing cell gets its column's mean.
    penalty
        On the directed, unscaled columns.
    nonnegative
        Make each weight zero or follow its direction.
    """
    from regression import table_choices
    from regression.rivals import impute_means

    model = table_choices.make_model(penalty, options.alpha, nonnegative=nonnegative, directions=options.signs())
    data = table_choices.load_choices(file, set_column, chosen, predictors, options.categories, options.decimal)
    model.fit(impute_means(data.X), data.chosen, data.member)
    alpha = getattr(model, "alpha_", options.alpha or 0.0)
    comparing = data.sets > 2 and data.X.size <= COMPARED_CHOICE_CELLS if options.compare is None else options.compare
    errors = table_choices.compare(data, model) if comparing else {}
    if options.json:
        counts = {"rows": len(data.X), "dropped_rows": data.dropped_rows, "imputed_cells": data.missing_cells}
        columns: dict[str, Any] = {
            "coefficients": model.coef_,
            "std_errors": [error if math.isfinite(error) else None for error in model.std_error_],
            "directions": model.directions_.astype(int),
        }
        _print_json(
            {"penalty": penalty, "sets": data.sets, **counts, "alpha": alpha, "log_likelihood": model.log_likelihood_},
            {key: dict(zip(data.names, values, strict=True)) for key, values in columns.items()},
            errors=errors,
        )
        return
    print(
        f"{len(data.X)} rows in {data.sets} sets used, {data.dropped_rows} dropped for lack of a set or a choice. "
        f"{_imputed(data.missing_cells)}\n"
    )
    print_table(
        f"Penalty {penalty}, alpha = {alpha:.6g}, log-likelihood = {model.log_likelihood_:.6g}",
        ("predictor", "weight", "standard error", "direction"),
        zip(data.names, model.coef_, model.std_error_, map(_sign, model.directions_), strict=True),
    )
    if math.inf in model.std_error_:
        print(
            "An infinite standard error marks a weight that the data leave open: its column is constant within "
            "each set, depends on others, or predicts choices perfectly.\n"
        )
    _print_errors("log-loss", errors)


@app.command(sort_key=3)
def two_group(
    *files: Path,
    out: Path,
    p1: int | None = None,
    lambdas: Values = (0, 0.25, 0.5, 1, 2, 4, 8, 16, 32),
    omega0: float = 10,
    omegas: Values = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6),
    sigmas: Values = (0.35, 0.5, 0.7, 1.0, 1.4, 2.0),
    seed: int = 0,
) -> None:
    """Give two groups of inputs their own penalties, by cross-validation and by marginal likelihood.

    Parameters
    ----------
    files
        TRAIN_X TRAIN_Y TEST_X TEST_Y, as R's read.table and scan read them. Without them, stand-ins are generated.
    out
        The folder for the tables, heat maps and report.
    p1
        How many of the leading inputs are the first group.
    lambdas
        The penalties to try for each group.
    omega0
        The prior standard deviation of the intercept.
    omegas
        The prior standard deviations to try for each group.
    sigmas
        The standard deviations of the noise to try.
    seed
        Of the stand-ins.
    """
    if (len(files), p1 is None) not in ((0, True), (4, False)):
        raise Refusal("give the four files TRAIN_X TRAIN_Y TEST_X TEST_Y and --p1, or none of them")
    from regression.two_group import cases, report

    data = cases.stand_ins(seed) if p1 is None else {"data": cases.read_cases(files, p1)}
    print(report.write_results(data, report.Grids(lambdas, omega0, omegas, sigmas), out, generated=not files))
    print(printable(f"The tables, the heat maps and this report are in {out}"))


def _imputed(cells: int) -> str:
    return f"{cells} missing {'cell' if cells == 1 else 'cells'} filled with means."


def _sign(direction: float | None) -> str:
    return "" if not direction else "+" if direction > 0 else "-"


def _print_json(*parts: Mapping[str, Any], errors: Mapping[str, Sequence[float]]) -> None:
    held_out = {name: {"mean": mean, "std_error": error} for name, (mean, error) in errors.items()}
    print(to_json({key: value for part in parts for key, value in part.items()} | {"cv_errors": held_out}))


def _print_errors(measure: str, errors: Mapping[str, Sequence[float]]) -> None:
    if errors:
        rows = ((name, *values) for name, values in errors.items())
        print_table("Cross-validated, with all tuning inside each fold", ("method", measure, "standard error"), rows)
    else:
        print("Add --compare for cross-validated errors beside the rivals'.")


def main() -> int:
    return run_command(app)
