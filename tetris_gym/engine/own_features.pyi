from typing import Any

import numpy as np
from numpy.typing import NDArray

from tetris_gym.engine.game import Engine

class AfterstateBatch:
    """What a feature function is given: the afterstates of N safe placements, from any number of games.

    The function returns N numbers. Each array is made when it is first read, and is the function's to keep or change.
    All are signed, so differences do not wrap around.
    """

    @property
    def heights(self) -> NDArray[np.int32]:
        """(N, W) column heights. They lie in memory column by column, which NumPy sums far faster than short rows."""
    @property
    def boards(self) -> NDArray[np.int8]:
        """(N, H, W) boards of 0 and 1, row 0 on top."""
    @property
    def lines(self) -> NDArray[np.int32]:
        """(N,) lines that each placement cleared."""
    def __len__(self) -> int: ...

def fill(
    engine: Engine,
    states: NDArray[Any],
    pieces: NDArray[Any] | None,
    features: NDArray[Any],
    actions: NDArray[Any] | None,
) -> None: ...
