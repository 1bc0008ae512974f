"""Sparse input, which is made dense unless only its moments are needed: centring a column fills it in."""

import math
import sys
from typing import Any

from regression.errors import Refusal

MAX_SPARSE_CELLS = 250_000_000  # 2 GB of doubles
THIN = 1 / 16  # the share of filled cells below which a sparse product is quicker than a dense one


def as_dense(X: Any) -> Any:
    """A sparse matrix as an array, and anything else as it is."""
    if not _is_sparse(X):
        return X
    if (cells := math.prod(X.shape)) > MAX_SPARSE_CELLS:
        raise Refusal(f"sparse input is made dense, and {cells:,} cells are over the limit of {MAX_SPARSE_CELLS:,}")
    return X.toarray()


def dense_unless_thin(X: Any) -> Any:
    """Like `as_dense`, but a tall matrix with few filled cells stays sparse, if its X'X is within the limit."""
    if _is_sparse(X) and X.ndim == 2:
        n, p = X.shape
        if p <= n and X.nnz < THIN * n * p and p * p <= MAX_SPARSE_CELLS:
            return X
    return as_dense(X)


def _is_sparse(X: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # if it is not loaded, nothing is a sparse matrix
    return sparse is not None and sparse.issparse(X)
