"""The penalty that shrinks toward equal weights."""

import numpy as np
from numpy.typing import NDArray


def stew_matrix(p: int) -> NDArray[np.float64]:
    """D = pI - 11', for which b'Db is the sum over pairs i < j of (b_i - b_j)^2.

    D is p times the projection that takes out the mean weight, so equal weights cost nothing.
    """
    return p * np.eye(p) - 1.0


def partial_stew_matrix(directed: NDArray[np.float64], penalized: NDArray[np.float64]) -> NDArray[np.float64]:
    """`stew_matrix` among the k directed columns, and max(k, 1) b_j^2 for each other that is penalized.

    Both arguments are 1 or 0 for each column. Every directed column is penalized.
    """
    return np.diag(max(directed.sum(), 1) * penalized) - np.outer(directed, directed)
