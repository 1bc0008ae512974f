"""Turns a model's `directions` argument into signs."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from regression.errors import Refusal
from regression.inputs.labels import by_column
from regression.inputs.sparse import as_dense
from regression.solvers.lasso import lasso_directions
from regression.solvers.least_squares import Array, Signs
from regression.solvers.tuning import TrainingSet

Directions = str | ArrayLike | Mapping[str, int]

DEFAULT_DIRECTIONS = "auto"
LEARNED_DIRECTIONS = ("auto", "correlation", "lasso")


def resolve_directions(
    directions: Any, p: int, training_sets: Iterable[TrainingSet], names: Iterable[str] | None = None
) -> Signs:
    """The argument that `StackedProblems.directions` takes, for the problems on these training sets."""
    if directions is None:
        return np.zeros(p)
    if not is_learned(directions):
        return given_directions(directions, p, names)
    if directions == "lasso":
        return np.array([lasso_directions(as_dense(X), y, groups, weights) for X, y, groups, weights in training_sets])
    return "auto" if directions == "auto" else None


def is_learned(directions: Any) -> bool:
    return isinstance(directions, str) and directions in LEARNED_DIRECTIONS


def given_directions(directions: Any, p: int, names: Iterable[str] | None) -> Array:
    """+1, -1 or 0 for each column, from a list, or from a dict or Series by name. 0, or no entry, is unknown."""
    signs = np.asarray(by_column("directions", directions, p, names, default=0))
    # False is refused: it could mean either "negative" or "unknown".
    allowed = (signs == 1) | (signs == -1) | ((signs == 0) & (signs.dtype.kind != "b"))
    if signs.shape != (p,) or not allowed.all():
        raise Refusal(
            f'directions must be "auto", "correlation", "lasso", or +1, -1 or 0 (unknown) for each of the {p} columns,'
            f" not {directions!r:.80}"
        )
    return signs.astype(np.float64)
