from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Indices = NDArray[np.intp]

def describe(values: _Floats) -> tuple[float, float, float]: ...
def number_values(values: _Floats, order: _Indices, tolerance: float) -> tuple[_Indices, int]: ...
def shuffled(count: int, seed: int) -> _Indices: ...
def hash_folds(keys: _Floats, mean: float, spread: float, folds: int) -> NDArray[Any] | None: ...
def weighted_sums(X: _Floats, target: _Floats, level: float, spread: float, trace: float) -> _Floats: ...
def gather(
    X: _Floats,
    y: _Floats,
    weights: _Floats | None,
    fold_of: _Indices,
    start: int,
    origins: _Floats,
    counts: _Indices,
    blocks: _Floats,
) -> tuple[int, int]: ...
def centre_rows(X: _Floats, y: _Floats, weights: _Floats) -> tuple[_Floats, _Floats, _Floats, _Floats]: ...
