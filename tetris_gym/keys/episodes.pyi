from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tetris_gym.engine.episodes import Episodes
from tetris_gym.keys.game import KeyEngine

OBSERVATIONS: tuple[str, ...]

def observation_parts(engine: KeyEngine, observation: str) -> dict[str, tuple[tuple[int, ...], Any]]: ...

class KeyEpisodes(Episodes):
    engine: KeyEngine
    def __init__(self, count: int, max_steps: int, jobs: int, engine: KeyEngine, observation: str) -> None: ...
    def reset(self, games: Sequence[int], seeds: list[Any], position: bytes | None, piece: int) -> None: ...
    def keep(self, wanted: NDArray[np.uint8]) -> None: ...
    def states(self) -> bytes: ...
    def restore(self, states: bytes, seeds: list[Any] | None, clocks: bytes | None) -> None: ...
