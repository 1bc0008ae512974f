"""The dominance filters of Şimşek, Algorta and Kothiyal (2016), and the order that the cumulative one needs."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tetris_gym.features import Feature

Filter = Literal["none", "simple", "cumulative"]

# Table 1 of the supplement, most important first. `well_runs` counts the same wells, so it ranks with them.
ORDER = (
    "rows_with_holes",
    "column_transitions",
    "holes",
    "landing_height",
    "cumulative_wells",
    "well_runs",
    "row_transitions",
    "eroded_cells",
    "hole_depth",
)


def importance(features: Sequence[Feature]) -> NDArray[np.intp]:
    """The columns from most to least important: those of Table 1 in its order, then the others as they are listed."""
    return np.argsort([ORDER.index(one) if one in ORDER else len(ORDER) for one in features], kind="stable")


def undominated(
    directed: NDArray[np.float64], mask: NDArray[np.bool_], kind: Filter, order: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """Which of the placements in the (..., A) `mask` no other dominates, given their (..., A, F) directed features.

    One placement dominates another simply if it is no worse in any feature and better in one, and cumulatively if
    that holds for the running sums of the features in `order`.
    """
    if kind == "none":
        return mask
    # With features first, each comparison below runs over a whole table of pairs.
    values = np.moveaxis(directed, -1, 0)[order]
    if kind == "cumulative":
        values = values.cumsum(0)
    no_worse = (values[..., :, None] >= values[..., None, :]).all(0)
    dominates = no_worse & ~np.swapaxes(no_worse, -1, -2) & mask[..., :, None]
    return mask & ~dominates.any(-2)
