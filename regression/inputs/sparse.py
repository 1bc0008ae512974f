"""Sparse input, which is made dense: centring a column fills it in."""

import math
import sys
from typing import Any

from regression.errors import Refusal

MAX_SPARSE_CELLS = 250_000_000  # 2 GB of doubles


def as_dense(X: Any) -> Any:
    """A sparse matrix as an array, and anything else as it is."""
    sparse = sys.modules.get("scipy.sparse")  # if it is not loaded, nothing is a sparse matrix
    if sparse is None or not sparse.issparse(X):
        return X
    if (cells := math.prod(X.shape)) > MAX_SPARSE_CELLS:
        raise Refusal(f"sparse input is made dense, and {cells:,} cells are over the limit of {MAX_SPARSE_CELLS:,}")
    return X.toarray()
