"""`stew-regression choice`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from regression.commands.options import DEFAULT_FIT_OPTIONS, FitOptions, Names
from regression.commands.output import finite_or_none, print_errors, print_json, print_notes, sign_of
from regression.tables.format import DEFAULT_FORMAT, TableFormat
from regression.terminal import print_table, printable

COMPARED_CELLS = 200_000  # past this, comparing waits to be asked for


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
    out: Path | None = None,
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
    out
        Where to save the model, for predict.
    """
    from regression.inputs.directions import DEFAULT_DIRECTIONS
    from regression.tables import choices as table_choices
    from regression.tables.directions import read_directions
    from regression.tables.saved_model import check_replaceable

    if out is not None:
        check_replaceable(out)
    model = table_choices.make_model(penalty, options.alpha, nonnegative=nonnegative)
    data = table_choices.load_choices(
        file, set_column, chosen, predictors, available=available, categories=options.categories, format=format
    )
    directions = DEFAULT_DIRECTIONS if options.directions is None else read_directions(options.directions, data.names)
    model.set_params(directions=directions).fit(data.X, data.chosen, data.member)
    alpha = getattr(model, "alpha_", options.alpha or 0.0)
    if out is not None:
        table_choices.saved(data, model, alpha, format.missing).save(out)
    comparing = data.sets > 2 and data.X.size <= COMPARED_CELLS if options.compare is None else options.compare
    errors = table_choices.compare(data, model) if comparing else {}
    notes = table_choices.notes(data, model)
    if options.json:
        std_errors = map(finite_or_none, model.std_error_)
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
        print_json(result, notes, errors)
        return
    counts = f"{len(data.X)} rows in {data.sets} sets used, {data.dropped_rows} dropped for lack of a set or a choice"
    print(f"{counts}.\n" if available is None else f"{counts}, {data.unavailable_rows} not on offer.\n")
    print_table(
        f"Penalty {penalty}, alpha = {alpha:.6g}, log-likelihood = {model.log_likelihood_:.6g}",
        ("predictor", "weight", "standard error", "direction"),
        zip(data.names, model.coef_, model.std_error_, map(sign_of, model.directions_), strict=True),
    )
    print_notes(notes)
    print_errors("log-loss", errors)
    if out is not None:
        print(printable(f"The model is in {out}"))
