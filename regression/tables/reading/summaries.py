"""Rows of totals and averages, which are no cases. A label alone proves nothing, so the figures must bear it out."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from regression.errors import Refusal

KEYWORD = re.compile("total|sum|mean|average|avg")  # much quicker to search for than the two labels below
TOTAL = re.compile(r"\b(?:sub)?totals?\b|^\W*sum\W*$", re.IGNORECASE)
AVERAGE = re.compile(r"^\W*(?:overall |grand )?(?:mean|average|avg)\W*$", re.IGNORECASE)
ROUNDING = 0.002  # the share by which a total may differ from the sum of its rounded parts


@np.errstate(over="ignore", invalid="ignore")  # a sum that overflows matches nothing
def check_summaries(figures: pd.DataFrame, labels: list[pd.Series]) -> None:
    """Refuse rows that sum up the others. `figures` are the numbers in use, and `labels` any columns of text."""
    columns = [column for column in figures.to_numpy().T if not np.isnan(column).all()]
    if not columns:
        return
    totals, averages = np.zeros((2, len(figures)), bool)
    for labelled in labels:
        words = [text for text in labelled.unique().tolist() if isinstance(text, str) and KEYWORD.search(text.lower())]
        if words:
            totals |= labelled.isin(list(filter(TOTAL.search, words))).to_numpy()
            averages |= labelled.isin(list(filter(AVERAGE.search, words))).to_numpy()
    cases = ~(totals | averages)
    found = np.zeros(len(figures), bool)
    if totals.any() and any(_are_totals(column[totals], column[cases]) for column in columns):
        found |= totals
    if averages.sum() == 1:
        filled = [column for column in columns if not np.isnan(column[averages][0])]
        if filled and all(_is_average(column[averages][0], column[cases]) for column in filled):
            found |= averages
    # Without a label, a row must be the sum of the others in several columns.
    sums = [place for column in columns if (place := _place_of_sum(column)) is not None]
    found |= np.bincount(np.array(sums, int), minlength=len(figures)) >= max(2, len(columns) / 2)
    if found.any():
        rows = figures.index[found]
        texts = [column[rows[0]] for column in labels if isinstance(column[rows[0]], str)]
        label = f" ({texts[0]!r:.60})" if texts else ""
        skip = " ".join(map(str, rows[:20]))
        raise Refusal(f"row {rows[0]}{label} is a summary, not a case: delete it, or give --skip-rows {skip}")


def _are_totals(totals: NDArray[np.float64], cases: NDArray[np.float64]) -> bool:
    totals, cases = totals[~np.isnan(totals)], cases[~np.isnan(cases)]
    if not len(totals) or len(cases) < 2 or abs(totals).max() <= abs(cases).max():
        return False
    if len(totals) == 1 and abs(totals[0]) > 2 * abs(cases).max():
        return True  # such as a total over more rows than the table shows
    # Subtotals and a grand total count each case twice.
    return bool(np.isclose(totals.sum(), [cases.sum(), 2 * cases.sum()], rtol=ROUNDING, atol=0).any())


def _is_average(value: float, cases: NDArray[np.float64]) -> bool:
    cases = cases[~np.isnan(cases)]
    if len(cases) < 3:
        return False
    digits = len(np.format_float_positional(value).partition(".")[2])
    return bool(abs(value - cases.mean()) <= 0.5 * 10.0**-digits + 1e-9 * abs(value))


def _place_of_sum(column: NDArray[np.float64]) -> int | None:
    """Where the one value is that dwarfs at least five others and is their sum, if there is one."""
    place = int(np.nanargmax(abs(column)))
    if abs(np.nansum(column) - 2 * column[place]) > ROUNDING * abs(column[place]):
        return None
    others = abs(np.delete(column, place))
    return place if np.count_nonzero(others > 0) >= 5 and 2 * np.nanmax(others) < abs(column[place]) else None
