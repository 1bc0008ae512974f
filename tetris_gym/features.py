"""Names, sets and bounds of the afterstate features."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tetris_gym.errors import Refusal
from tetris_gym.players import name_of
from tetris_gym.rules import MAX_WIDTH, Rules

Feature = str | Callable[[Any], ArrayLike]  # a name, or a function of an `AfterstateBatch`
Features = Feature | Sequence[Feature]  # a name may also be that of a set, or several names with commas

MAX_FEATURES = 64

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
_ANY_WIDTH = (*_BCTS, "well_runs", "pattern_diversity", "lines", "max_height", "bumpiness", "total_height")
SLOTS = (*_ANY_WIDTH, *_HEIGHTS, *_DIFFERENCES)  # in the order of the Slot enum in engine/layout.pxd


def feature_list(features: Features, width: int) -> tuple[Feature, ...]:
    """Expand feature sets into their features. One that two sets share is kept once.

    Args:
        features: A set, a name or a function, or a list of them.
        width: The board's, on which the features of single columns depend.

    Returns:
        A built-in name or a function for each column of the observation.
    """
    by_column = (*_HEIGHTS[:width], *_DIFFERENCES[: width - 1])
    sets = {
        "bcts": _BCTS,
        "dt": (*_BCTS[:4], "well_runs", *_BCTS[5:], "pattern_diversity"),
        "dellacherie": _BCTS[1:7],
        "bertsekas": (*by_column, "max_height", "holes"),
    }
    given = [features] if isinstance(features, str) or callable(features) else features
    if not isinstance(given, Sequence | np.ndarray) or getattr(given, "ndim", 1) != 1 or len(given) == 0:
        raise Refusal(
            f"features must be one of {', '.join(sets)} or a list of feature names and functions, not {features!r}"
        )
    listed: list[Feature] = []
    from_sets: set[str] = set()
    for entry in given:
        if callable(entry):
            listed.append(entry)
            continue
        for name in map(str.strip, str(entry).split(",")):
            if name in sets:
                listed += [member for member in sets[name] if member not in from_sets]
                from_sets.update(sets[name])
            elif name in _ANY_WIDTH or name in by_column:
                listed.append(name)
            else:
                raise Refusal(
                    f"unknown feature {name!r}; the sets are {', '.join(sets)}, and the features"
                    f" {', '.join(_ANY_WIDTH)}, height_0 to height_{width - 1} and height_difference_0 to"
                    f" height_difference_{width - 2}. Give a feature of your own as the function itself"
                )
    if len(listed) > MAX_FEATURES:
        raise Refusal(f"there may be at most {MAX_FEATURES} features, not {len(listed)}")
    _check_distinct(listed)
    return tuple(listed)


def feature_names(features: Features, width: int) -> tuple[str, ...]:
    """Name the columns of the observation.

    Args:
        features: A set, a name or a function, or a list of them.
        width: The board's, on which the features of single columns depend.

    Returns:
        A name for each column. A function has its own, which may also be that of a built-in feature.

    Examples:
        >>> from tetris_gym.features import feature_names
        >>> feature_names("dellacherie,bumpiness", width=10)[-3:]
        ('row_transitions', 'eroded_cells', 'bumpiness')
    """
    return column_names(feature_list(features, width))


def column_names(listed: Sequence[Feature]) -> tuple[str, ...]:
    """Of a `feature_list`. A lambda is `feature_<column>`. Other nameless callables add their column if they clash."""
    plain = [feature if isinstance(feature, str) else name_of(feature) for feature in listed]
    names = []
    for column, (feature, name) in enumerate(zip(listed, plain, strict=True)):
        if name == "<lambda>":
            name = f"feature_{column}"
        elif callable(feature) and not hasattr(feature, "__name__") and plain.count(name) > 1:
            name = f"{name}_{column}"
        names.append(name)
    return tuple(names)


def _check_distinct(listed: Sequence[Feature]) -> None:
    names = column_names(listed)
    for column, name in enumerate(names):
        first = names.index(name)
        if first < column:
            is_own = callable(listed[first]) or callable(listed[column])
            raise Refusal(f"feature {name!r} is listed twice" + is_own * ": give a function another __name__")


def upper_bounds(features: Sequence[Feature], rules: Rules) -> NDArray[np.float32]:
    """A value that each of a `feature_list` cannot exceed. No built-in one is negative; a function has no bounds."""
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
        "lines": 4,
        "bumpiness": (width - 1) * height,
        "total_height": width * height,
    }
    return np.array([bounds.get(one, height) if isinstance(one, str) else np.inf for one in features], np.float32)
