"""The project's one coding of categories. The studies and `tables` both use it.

A column of a numeric type stays as it is. Any other column is a category: its levels are sorted as text, the
first is the base, and each other level gets a 0/1 column named `column=level`. A missing category is NaN in all of
its columns, so that mean imputation replaces it by the levels' shares.
"""

from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from regression.errors import Refusal

MAX_LEVELS = 1000


def find_levels(frame: pd.DataFrame) -> dict[str, list[str]]:
    """Find the levels of each column that is not numeric. Store them to code new rows alike.

    Args:
        frame: The table.

    Returns:
        Each such column's different texts, sorted, by its name.
    """
    levels = {
        str(name): sorted(frame.iloc[:, place].dropna().astype(str).unique())
        for place, (name, dtype) in enumerate(frame.dtypes.items())
        if not pd.api.types.is_numeric_dtype(dtype)
    }
    for name, found in levels.items():
        if len(found) > MAX_LEVELS:
            raise Refusal(f"column {name!r} has {len(found)} different texts; a category has at most {MAX_LEVELS}")
    return levels


def encode(frame: pd.DataFrame, levels: Mapping[str, Sequence[str]]) -> tuple[NDArray[np.float64], list[str]]:
    """Turn a table into numbers, with a 0/1 column for each level of a category but the first.

    Args:
        frame: The table.
        levels: The levels of its categories, from `find_levels`.

    Returns:
        matrix: The numbers, with NaN for missing cells.
        names: The names of the matrix's columns.
    """
    labels = list(map(str, frame.columns))
    blocks, names = [np.empty((len(frame), 0))], []
    for is_category, run in groupby(range(len(labels)), key=lambda place: labels[place] in levels):
        places = list(run)
        if is_category:
            for place in places:
                name = labels[place]
                blocks.append(_indicators(name, frame.iloc[:, place], levels[name]))
                names += [f"{name}={level}" for level in levels[name][1:]]
        else:
            blocks.append(frame.iloc[:, places[0] : places[-1] + 1].to_numpy(dtype=np.float64, na_value=np.nan))
            names += [labels[place] for place in places]
    return np.concatenate(blocks, axis=1, out=np.empty((len(frame), len(names)))), names


def _indicators(name: str, column: pd.Series, levels: Sequence[str]) -> NDArray[np.float64]:
    missing = column.isna().to_numpy()
    codes = pd.Index(levels).get_indexer(column.astype(str))
    unknown = (codes < 0) & ~missing
    if unknown.any():
        raise Refusal(f"column {name!r} has the level {column[unknown].iloc[0]!r}, not one of {list(levels)}")
    return np.where(missing[:, None], np.nan, codes[:, None] == np.arange(1, len(levels)))
