import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Indices = NDArray[np.intp]

RUNS_AVX2: bool

class Loss: ...

class Likelihood(Loss):
    def __init__(
        self, Z: _Floats, targets: _Floats, starts: _Indices, weights: _Floats, members: _Indices, stop: bytearray
    ) -> None: ...
    def derivatives(self, b: _Floats) -> tuple[float, _Floats]: ...
    def scores(self, coefs: _Floats, zero_one: bool) -> _Floats: ...

class BinaryLikelihood(Loss):
    def __init__(self, Z: _Floats, outcomes: _Floats, weights: _Floats, members: _Indices) -> None: ...
    def losses(self, coefs: _Floats) -> _Floats: ...

class Newton:
    def __init__(
        self,
        likelihood: Loss,
        P: _Floats,
        ridge: _Floats,
        reach: _Floats,
        directed: _Floats,
        anchor: int,
        nonnegative: bool,
        tolerance: float,
    ) -> None: ...
    def path(self, alphas: _Floats, start: _Floats) -> tuple[_Floats, bool]: ...

class QuasiNewton(Newton): ...

class CoordinateDescent:
    def __init__(self, G: _Floats, c: _Floats, yy: float, tolerance: float, max_sweeps: int) -> None: ...
    def path(self, alphas: _Floats, mixing: float, signs: _Floats, out: _Floats) -> None: ...

class FusionSolver:
    def __init__(
        self, matrix: _Floats, wide: bool, xy: _Floats, joined: int, all_pairs: bool, rounding: float
    ) -> None: ...
    def solve(self, alpha: float, tolerance: float, out: _Floats) -> bool: ...
