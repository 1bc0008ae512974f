from collections.abc import Callable

from regression.solvers.least_squares import Array

class FusionSolver:
    def __init__(
        self, times_gram: Callable[[Array], Array], xy: Array, joined: int, all_pairs: bool, rank: int, rounding: float
    ) -> None: ...
    def solve(self, alpha: float, tolerance: float, out: Array) -> bool: ...
