from typing import Any

import numpy as np
from numpy.typing import NDArray

from tetris_gym.engine.game import Engine

class AfterstateBatch:
    @property
    def heights(self) -> NDArray[np.int32]: ...
    @property
    def boards(self) -> NDArray[np.int8]: ...
    @property
    def lines(self) -> NDArray[np.int32]: ...
    def __len__(self) -> int: ...

def fill(
    engine: Engine, states: NDArray[Any], pieces: NDArray[Any], features: NDArray[Any], actions: NDArray[Any] | None
) -> None: ...
