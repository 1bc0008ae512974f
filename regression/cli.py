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
from regression.storage import to_csv, to_json
from regression.studies.commands import app as study
from regression.tables.format import DEFAULT_FORMAT, TableFormat
from regression.terminal import print_table, printable, release, run_command

# Comparing takes about 500 paths, so past these sizes it waits to be asked for.
COMPARED_COLUMNS, COMPARED_CHOICE_CELLS = 60, 200_000

app = App(
    name="stew-regression",
    help="Regression with shrinkage toward equal weights (STEW).",
    version=release,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
)
app.command(study)

Names = Annotated[list[str], Parameter(consume_multiple=1)]
Values = Annotated[tuple[float, ...], Parameter(consume_multiple=1)]
Model = Literal[
    "stew", "stew-l1", "equal-weights", "total-variation", "ridge", "lasso", "elastic-net", "non-negative-lasso"
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class FitOptions:
    alpha: float | None = None
    """The strength of the penalty. By default it is chosen by cross-validation."""
    directions: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """The expected signs: auto (the default), correlation, lasso, or a list such as +,-,+ in the weights' order."""
    categories: Annotated[tuple[str, ...], Parameter(consume_multiple=1)] = ()
    """Columns to read as categories, whatever they look like."""
    compare: Annotated[bool | None, Parameter(negative="--no-compare")] = None
    """Show cross-validated errors beside the rivals'. By default, unless the table is large."""
    json: bool = False
    """Print one JSON object."""

    def signs(self) -> str | list[int]:
        from regression.inputs.directions import DEFAULT_DIRECTIONS

        if self.directions is None:
            return DEFAULT_DIRECTIONS
        if not re.fullmatch(r"[-+1, ]+", self.directions):
            return self.directions
        return [-1 if sign[0] == "-" else 1 for sign in re.findall(r"[+-]1?|1", self.directions)]


DEFAULT_FIT_OPTIONS = FitOptions()


@app.command(sort_key=0)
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
    method = table_fit.Method(model, options.alpha, options.signs())
    data = load_observations(file, target, predictors, categories=options.categories, groups=groups, format=format)
    fitted, directions = table_fit.fit_observations(data, method, format.missing)
    if out is not None:
        fitted.save(out)
    rows, columns = data.X.shape
    comparing = rows > 2 and columns <= COMPARED_COLUMNS if options.compare is None else options.compare
    errors = table_fit.compare(data, method) if comparing else {}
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
        _print_json(result, notes, errors)
        return
    counts = f"{rows} rows used, {data.dropped_rows} dropped for lack of a target."
    print(printable(f"{counts} {_imputed(data.missing_cells)}"))
    if data.left_out:
        print(printable(describe_left_out(data.left_out)))
    weights = [(name, weight, _sign((directions or {}).get(name))) for name, weight in fitted.coefficients.items()]
    print()
    print_table(
        f"{fitted.target} by {model}" + ("" if fitted.alpha is None else f", alpha = {fitted.alpha:.6g}"),
        ("predictor", "weight", "direction"),
        [("(intercept)", fitted.intercept, ""), *weights],
    )
    _print_notes(notes)
    _print_errors("mean squared error", errors)
    if out is not None:
        print(printable(f"The model is in {out}"))


@app.command(sort_key=1)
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
        print(printable(_imputed(missing)), file=sys.stderr)


@app.command(sort_key=2)
def choice(
    file: Path,
    /,
    *,
    set_column: Annotated[str, Parameter(name="--set")],
    chosen: str,
    predictors: Names,
    available: str | None = None,
    penalty: Literal["none", "stew", "ridge"] = "none",
    nonnegative: bool = False,
    options: FitOptions = DEFAULT_FIT_OPTIONS,
    format: TableFormat = DEFAULT_FORMAT,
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
        The alternatives' attributes. None may be missing.
    available
        A column that is 0 (or no, or false) for alternatives that were not on offer, and 1 for the others.
    penalty
        On the directed, unscaled columns.
    nonnegative
        Make each weight zero or follow its direction.
    """
    from regression.tables import choices as table_choices

    model = table_choices.make_model(penalty, options.alpha, nonnegative=nonnegative, directions=options.signs())
    data = table_choices.load_choices(
        file, set_column, chosen, predictors, available=available, categories=options.categories, format=format
    )
    model.fit(data.X, data.chosen, data.member)
    alpha = getattr(model, "alpha_", options.alpha or 0.0)
    comparing = data.sets > 2 and data.X.size <= COMPARED_CHOICE_CELLS if options.compare is None else options.compare
    errors = table_choices.compare(data, model) if comparing else {}
    notes = table_choices.notes(data, model)
    if options.json:
        std_errors = [error if math.isfinite(error) else None for error in model.std_error_]
        result = {
            "penalty": penalty,
            "sets": data.sets,
            "rows": len(data.X),
            "dropped_rows": data.dropped_rows,
            "unavailable_rows": data.unavailable_rows,
            "imputed_cells": 0,  # programs may read this field
            "alpha": alpha,
            "log_likelihood": model.log_likelihood_,
            "coefficients": dict(zip(data.names, model.coef_, strict=True)),
            "std_errors": dict(zip(data.names, std_errors, strict=True)),
            "directions": dict(zip(data.names, model.directions_.astype(int), strict=True)),
        }
        _print_json(result, notes, errors)
        return
    counts = f"{len(data.X)} rows in {data.sets} sets used, {data.dropped_rows} dropped for lack of a set or a choice"
    print(f"{counts}.\n" if available is None else f"{counts}, {data.unavailable_rows} not on offer.\n")
    print_table(
        f"Penalty {penalty}, alpha = {alpha:.6g}, log-likelihood = {model.log_likelihood_:.6g}",
        ("predictor", "weight", "standard error", "direction"),
        zip(data.names, model.coef_, model.std_error_, map(_sign, model.directions_), strict=True),
    )
    _print_notes(notes)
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
    fresh: bool = False,
    format: TableFormat = DEFAULT_FORMAT,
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
    fresh
        Replace the results in --out, even if other data or settings made them.
    """
    if (len(files), p1 is None) not in ((0, True), (4, False)):
        raise Refusal("give the four files TRAIN_X TRAIN_Y TEST_X TEST_Y and --p1, or none of them")
    from regression.two_group import cases, report

    data = cases.stand_ins(seed) if p1 is None else {"data": cases.read_cases(files, p1, format)}
    print(
        report.write_results(data, report.Grids(lambdas, omega0, omegas, sigmas), out, generated=not files, fresh=fresh)
    )
    print(printable(f"The tables, the heat maps and this report are in {out}"))


def _imputed(counts: Mapping[str, int]) -> str:
    cells = sum(counts.values())
    where = f" ({', '.join(f'{name}: {count}' for name, count in counts.items())})" if counts else ""
    return f"{cells} missing {'cell' if cells == 1 else 'cells'} filled with means{where}."


def _sign(direction: float | None) -> str:
    return "" if not direction else "+" if direction > 0 else "-"


def _print_json(result: Mapping[str, Any], notes: Sequence[str], errors: Mapping[str, Sequence[float]]) -> None:
    held_out = {name: {"mean": mean, "std_error": error} for name, (mean, error) in errors.items()}
    print(to_json({**result, "notes": notes, "cv_errors": held_out}))


def _print_notes(notes: Sequence[str]) -> None:
    for note in notes:
        print(printable(note), end="\n\n")


def _print_errors(measure: str, errors: Mapping[str, Sequence[float]]) -> None:
    if errors:
        rows = ((name, *values) for name, values in errors.items())
        print_table("Cross-validated, with all tuning inside each fold", ("method", measure, "standard error"), rows)
    else:
        print("Add --compare for cross-validated errors beside the rivals'.")


def main() -> int:
    return run_command(app)
