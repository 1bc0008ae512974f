from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

def scoring_weights(weights: ArrayLike, names: Sequence[str]) -> NDArray[np.float32]: ...
def one_policy(weights: ArrayLike, names: Sequence[str]) -> NDArray[np.float32]: ...
