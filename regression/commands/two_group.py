"""`stew-regression two-group`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from regression.errors import Refusal
from regression.tables.format import DEFAULT_FORMAT, TableFormat
from regression.terminal import printable

Values = Annotated[tuple[float, ...], Parameter(consume_multiple=1)]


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
    files_needed = 0 if p1 is None else 4
    if len(files) != files_needed:
        raise Refusal("give the four files TRAIN_X TRAIN_Y TEST_X TEST_Y and --p1, or none of them")
    from regression.two_group import cases, report

    data = cases.stand_ins(seed) if p1 is None else {"data": cases.read_cases(files, p1, format)}
    print(
        report.write_results(data, report.Grids(lambdas, omega0, omegas, sigmas), out, generated=not files, fresh=fresh)
    )
    print(printable(f"The tables, the heat maps and this report are in {out}"))
