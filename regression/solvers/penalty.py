"""The penalty that shrinks toward equal weights."""

import numpy as np
from numpy.typing import NDArray


def stew_matrix(p: int) -> NDArray[np.float64]:
    """D = pI - 11', for which b'Db is the sum over pairs i < j of (b_i - b_j)^2.

    D is p times the projection that takes out the mean weight, so equal weights cost nothing.
    """
    return p * np.eye(p) - 1.0
