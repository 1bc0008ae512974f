from typing import Any

from numpy.typing import NDArray

from tetris_gym.engine.game import Engine

CODE_BITS: int

def successors(engine: Engine, codes: NDArray[Any], only: NDArray[Any] | None) -> tuple[NDArray[Any], NDArray[Any]]: ...
def mirrored(engine: Engine, codes: NDArray[Any]) -> NDArray[Any]: ...
def back_up(values: NDArray[Any], codes: NDArray[Any], counts: NDArray[Any], moves: NDArray[Any]) -> None: ...
