import numpy as np
from numpy.typing import NDArray

BLOCK: int

def add_regrets(
    features: NDArray[np.float32],
    regrets: NDArray[np.float32],
    starts: NDArray[np.int64],
    weights: NDArray[np.float32],
    totals: NDArray[np.float32],
) -> None: ...
