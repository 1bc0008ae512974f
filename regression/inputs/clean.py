"""A short cut for data that need no checking. scikit-learn's checks take longer than a small fit."""

import math
import sys
from typing import Any

import numpy as np

from regression.solvers.least_squares import Array


def clean_arrays(X: Any, y: Any) -> tuple[Array, Array] | None:
    """X and y as doubles, if they are a table and a column of finite numbers. Otherwise None."""
    if not (_holds_plain_numbers(X) and _holds_plain_numbers(y)):
        return None
    if X.ndim != 2 or 0 in X.shape or y.shape != X.shape[:1]:
        return None
    X, y = _as_doubles(X), _as_doubles(y)
    # A sum is finite only if all its terms are.
    return (X, y) if math.isfinite(np.einsum("ij->", X) + np.einsum("i->", y)) else None


def _holds_plain_numbers(data: Any) -> bool:
    """Whether it is an array, data frame or series of NumPy's own real types: nothing masked, sparse or nullable."""
    if type(data) is np.ndarray:
        return data.dtype.kind in "biuf"
    pandas = sys.modules.get("pandas")  # if it is not loaded, nothing is a data frame
    if pandas is None or type(data) not in (pandas.DataFrame, pandas.Series):
        return False
    dtypes = set(data.dtypes.tolist()) if data.ndim == 2 else {data.dtype}
    return all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)


def _as_doubles(data: Any) -> Array:
    return data.astype(np.float64, copy=False) if isinstance(data, np.ndarray) else data.to_numpy(np.float64)
