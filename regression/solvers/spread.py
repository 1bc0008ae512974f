"""How far a linear model's weights and predictions may be off."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np
import scipy  # which loads `special` on first use

from regression.errors import Refusal
from regression.solvers.least_squares import Array

BLOCK_CELLS = 2**20


@dataclass(frozen=True)
class Spread:
    """Student's t, in the units of the columns as given. All sizes are squared scales, which unlike variances exist
    at any degrees of freedom. The weights' matrix is kept in factors, so that a wide table needs no p x p array:

        S = diag(diagonal) + factors' diag(amounts) factors
    """

    freedom: float
    noise: float  # of a new row at the centre
    centre: Array  # (p,)
    diagonal: Array  # (p,)
    factors: Array  # (r, p)
    amounts: Array  # (r,)

    def of_weights(self) -> Array:
        """(p,) the diagonal of S."""
        return np.maximum(self.diagonal + np.einsum("r,rp,rp->p", self.amounts, self.factors, self.factors), 0)

    def of_rows(self, X: Array) -> Array:
        """(n,) noise + (x - centre)' S (x - centre), for new rows x."""
        squares = []
        for block in np.array_split(X, 1 + X.size // BLOCK_CELLS):
            offsets = block - self.centre
            squares.append(offsets**2 @ self.diagonal + (offsets @ self.factors.T) ** 2 @ self.amounts)
        return self.noise + np.maximum(np.concatenate(squares), 0)

    def deviations(self, squares: Array) -> Array:
        """The standard deviations at these squared scales. They are infinite up to 2 degrees of freedom."""
        if self.freedom <= 2:
            return np.full(squares.shape, math.inf)
        return np.sqrt(squares * (self.freedom / (self.freedom - 2)))

    def intervals(self, means: Array, squares: Array, level: float) -> Array:
        """(n, 2) the central intervals that hold this share of the probability."""
        if not isinstance(level, Real) or not 0 < level < 1:
            raise Refusal(f"level must be between 0 and 1, such as 0.95, not {level!r}")
        reach = -scipy.special.stdtrit(self.freedom, (1 - float(level)) / 2) * np.sqrt(squares)
        return np.column_stack([means - reach, means + reach])
