"""Turns a regressor's `directions` argument into signs."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from regression.errors import Refusal
from regression.lasso import lasso_directions
from regression.least_squares import Array

Directions = str | ArrayLike | Mapping[str, int]


def resolve_directions(
    directions: Any, p: int, training_sets: Iterable[tuple[Array, Array]], names: Iterable[str] | None = None
) -> Array | None:
    """The argument that `Problems.directions` takes, for the problems on these training sets."""
    wanted = f'directions must be "correlation", "lasso", or +1 or -1 for each of the {p} columns'
    if isinstance(directions, str):
        if directions not in ("correlation", "lasso"):
            raise Refusal(f"{wanted}, not {directions!r}")
        return None if directions == "correlation" else np.array([lasso_directions(*data) for data in training_sets])
    # A dict, or a pandas Series labelled by name, whose order need not be the columns'.
    if hasattr(directions, "keys") and names is not None and any(isinstance(key, str) for key in dict(directions)):
        if unmatched := set(names) ^ set(directions.keys()):
            raise Refusal(f"{wanted}, but their names and the columns' differ in {sorted(map(str, unmatched))}")
        directions = [directions[name] for name in names]
    signs = np.asarray(directions)
    if signs.shape != (p,) or not np.all((signs == 1) | (signs == -1)):
        raise Refusal(f"{wanted}, not {directions!r:.80}")
    return signs.astype(np.float64)
