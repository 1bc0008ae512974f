"""Rows that belong together, such as one person's. Split across folds, they make a model look better than it is."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from regression.errors import Refusal
from regression.tables.reading import check_complete
from regression.tables.reading.cells import level_key, name_key

MIN_GROUPS = 5
SAMPLE_ROWS, SAMPLE_COLUMNS = 20_000, 100
ID_NAME = re.compile(r"(.*[ .-])?(id|subject|person|participant|patient|respondent|household|user|customer|cluster)")


def group_numbers(labels: pd.Series) -> NDArray[np.intp]:
    """A number for each row's group. Labels that differ only in case or punctuation are one group."""
    check_complete(labels.to_frame(), ", and --groups needs one in every row")
    codes, distinct = pd.factorize(labels)
    keys, numbers = np.unique([level_key(label) for label in distinct], return_inverse=True)
    if len(keys) < 3:
        raise Refusal(f"--groups needs at least 3 groups, and column {labels.name!r} has {len(keys)}")
    return numbers[codes]


def warn_of_groups(predictors: pd.DataFrame, unused: Mapping[str, pd.Series]) -> str | None:
    """A warning if a column's values repeat, and it is named like an id or a predictor tells its values apart."""
    sample = predictors.iloc[:SAMPLE_ROWS, :SAMPLE_COLUMNS]
    used = {str(name): pd.factorize(column)[0] for name, column in sample.items()}
    others = {name: pd.factorize(unused[name][sample.index])[0] for name in list(unused)[:SAMPLE_COLUMNS]}
    repeating = {name: codes for name, codes in (others | used).items() if _repeats(codes)}
    risk = "Rows that belong together can make the cross-validated errors too small"

    for name in repeating:
        words = re.sub(r"(?<=[a-z])(?=I[Dd]$)", " ", name)  # personID
        if ID_NAME.fullmatch(name_key(words)):
            return f"column {name!r} looks like a group, since its values repeat. {risk}: give --groups {name!r}"
    # A measurement is the least likely to be the id, and a column that is not in use the most.
    measured = {name for name in repeating if _has_fractions(sample[name] if name in used else unused[name])}
    for name in sorted(repeating, key=lambda name: (name in measured, name in used, -repeating[name].max())):
        fixed = [other for other in used if other != name and _tells_apart(used[other], repeating[name])]
        if not fixed:
            continue
        seen = f"column {name!r} looks like a group: rows with the same {name!r} have the same {fixed[0]!r}"
        if name in measured:
            return f"{seen}. {risk}: add a column that names each row's group, and give it as --groups"
        return f"{seen}. {risk}: give --groups {name!r}"
    return None


def _has_fractions(column: pd.Series) -> bool:
    return column.dtype.kind == "f" and bool((column.iloc[:SAMPLE_ROWS] % 1).any())


def _repeats(codes: NDArray[np.intp]) -> bool:
    """Whether there are several values, and most rows share theirs. A missing value has the code -1."""
    sizes = np.bincount(codes[codes >= 0])
    return len(sizes) >= MIN_GROUPS and 2 * sizes[sizes > 1].sum() > len(codes)


def _tells_apart(codes: NDArray[np.intp], groups: NDArray[np.intp]) -> bool:
    """Whether a column is constant within each group, and mostly differs between groups."""
    if not (groups.max() + 1) / 2 <= codes.max() + 1 <= groups.max() + 1:
        return False
    known = (groups >= 0) & (codes >= 0)
    one_of_each = np.zeros(groups.max() + 1, np.intp)
    one_of_each[groups[known]] = codes[known]
    return bool((one_of_each[groups[known]] == codes[known]).all()) and _repeats(np.where(known, groups, -1))
