"""Weights of rows. `sample_weight` counts rows, and a survey's weights only compare them."""

import numpy as np
from numpy.typing import ArrayLike

from regression.errors import Refusal
from regression.solvers.least_squares import Array

LARGEST_WEIGHT = 1e50


def checked_weights(sample_weight: ArrayLike, rows: int) -> Array:
    try:
        weights = np.asarray(sample_weight, np.float64)
    except (TypeError, ValueError) as error:
        raise Refusal(f"sample_weight must hold numbers: {error}") from error
    if weights.shape not in ((), (rows,), (rows, 1)):
        raise Refusal(f"sample_weight must have one value for each of the {rows} rows, not shape {weights.shape}")
    weights = np.full(rows, weights) if weights.ndim == 0 else weights.ravel()
    if not np.all((weights >= 0) & (weights < np.inf)) or not weights.any():
        raise Refusal("sample_weight must be finite, 0 or more, and not all zero")
    if not 1 / LARGEST_WEIGHT <= weights.max() <= LARGEST_WEIGHT:
        raise Refusal(f"the largest sample_weight must be from {1 / LARGEST_WEIGHT:g} to {LARGEST_WEIGHT:g}")
    return weights


def as_counts(relative: Array) -> Array:
    """Scaled to sum to Kish's effective number of rows, sum(w)^2 / sum(w^2). That is never more than the rows."""
    shares = relative / relative.max()
    return shares * (shares.sum() / (shares @ shares))
