from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tetris_gym.engine.game import Engine

def count_patterns(width: int, height: int) -> int: ...
def list_patterns(engine: Engine, states: NDArray[np.uint8]) -> tuple[NDArray[np.int32], NDArray[np.int32]]: ...

class Network:
    def __init__(
        self, layers: Sequence[NDArray[np.int16]], shortlist: NDArray[np.float64], candidates: int
    ) -> None: ...
    def choose(
        self, engine: Engine, states: NDArray[np.uint8], actions: NDArray[np.int64], values: NDArray[np.float32]
    ) -> None: ...
    def play(self, engine: Engine, states: NDArray[np.uint8], placed: NDArray[np.int64], pieces: int) -> None: ...
