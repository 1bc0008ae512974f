"""Names, sets and bounds of the afterstate features, and the weights of a linear policy over them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tetris_gym.engine.weights import rescale
from tetris_gym.errors import Refusal
from tetris_gym.rules import MAX_WIDTH, Rules

_BCTS = (
    "rows_with_holes",
    "column_transitions",
    "holes",
    "landing_height",
    "cumulative_wells",
    "row_transitions",
    "eroded_cells",
    "hole_depth",
)
_HEIGHTS = tuple(f"height_{column}" for column in range(MAX_WIDTH))
_DIFFERENCES = tuple(f"height_difference_{column}" for column in range(MAX_WIDTH - 1))
_ANY_WIDTH = (*_BCTS, "well_runs", "pattern_diversity", "max_height")
SLOTS = (*_ANY_WIDTH, *_HEIGHTS, *_DIFFERENCES)  # in the order of the Slot enum in engine/layout.pxd


def feature_names(features: str | Sequence[str], width: int) -> tuple[str, ...]:
    """Expand the name of a feature set, or check feature names (a list, or one string with commas)."""
    by_column = (*_HEIGHTS[:width], *_DIFFERENCES[: width - 1])
    sets = {
        "bcts": _BCTS,
        "dt": (*_BCTS[:4], "well_runs", *_BCTS[5:], "pattern_diversity"),
        "dellacherie": _BCTS[1:7],
        "bertsekas": (*by_column, "max_height", "holes"),
    }
    if isinstance(features, str) and features in sets:
        return sets[features]
    if not isinstance(features, Sequence | np.ndarray) or len(features) == 0:
        raise Refusal(f"features must be one of {', '.join(sets)} or a list of feature names, not {features!r}")
    names = tuple(str(name).strip() for name in (features.split(",") if isinstance(features, str) else features))
    for position, name in enumerate(names):
        if name not in _ANY_WIDTH and name not in by_column:
            raise Refusal(
                f"unknown feature {name!r}; the sets are {', '.join(sets)}, and the features {', '.join(_ANY_WIDTH)},"
                f" height_0 to height_{width - 1} and height_difference_0 to height_difference_{width - 2}"
            )
        if name in names[:position]:
            raise Refusal(f"feature {name!r} is listed twice")
    return names


def upper_bounds(names: Sequence[str], rules: Rules) -> NDArray[np.float32]:
    """A value that each feature cannot exceed. None is ever negative."""
    width, height = rules.width, rules.height
    wells = (width + 1) // 2 * height * (height + 1) // 2
    bounds = {
        "column_transitions": width * (height + 1),
        "holes": width * height,
        "cumulative_wells": wells,
        "row_transitions": (width + 1) * height,
        "eroded_cells": 16,
        "hole_depth": width * height,
        "well_runs": wells,
        "pattern_diversity": 5,
    }
    return np.array([bounds.get(name, height) for name in names], np.float32)


def scoring_weights(weights: ArrayLike, names: Sequence[str]) -> NDArray[np.float32]:
    """Check weights (one policy, or a row for each), and rescale them to the values that the engine sums."""
    values = np.asarray(weights)
    if values.dtype.kind not in "fiub" or values.ndim not in (1, 2) or values.shape[-1] != len(names):
        raise Refusal(
            f"weights must be {len(names)} numbers, for {', '.join(names)}; got shape {values.shape} of {values.dtype}"
        )
    scaled = np.empty(values.shape, np.float32)
    rescale(values.astype(np.float64, order="C").reshape(-1, len(names)), scaled.reshape(-1, len(names)))
    return scaled


def one_policy(weights: ArrayLike, names: Sequence[str]) -> NDArray[np.float32]:
    """`scoring_weights` where only a single row will do."""
    policy = scoring_weights(weights, names)
    if policy.ndim != 1:
        raise Refusal(f"weights must be one row of {len(names)} numbers, not shape {policy.shape}")
    return policy
