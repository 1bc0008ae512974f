from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from agents.policies.value.search import Evaluator
from tetris_gym.engine.game import Engine

def count_patterns(width: int, height: int, scrolling: bool) -> int: ...
def list_patterns(
    engine: Engine, states: NDArray[np.uint8], scrolling: bool
) -> tuple[NDArray[np.int32], NDArray[np.int32]]: ...

class Network(Evaluator):
    def __init__(self, layers: Sequence[NDArray[np.int16]], scrolling: bool) -> None: ...
