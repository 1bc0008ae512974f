from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike, NDArray

from tetris_gym.adapters.adapter import Adapter, _Game

class VectorAdapter(Adapter[_Game]):
    def __init__(self, episodes: _Game, autoreset_mode: AutoresetMode) -> None: ...
    def observe(self, only: NDArray[np.bool_] | None) -> tuple[Any, dict[str, Any]]: ...
    def step(self, actions: ArrayLike) -> tuple[Any, Any, Any, Any, dict[str, Any]]: ...
