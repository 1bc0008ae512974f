from typing import Any

from numpy.typing import NDArray

def resample(
    starts: NDArray[Any], weights: NDArray[Any], bins: NDArray[Any], streams: NDArray[Any], bin_count: int, per_bin: int
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]: ...
def draw(starts: NDArray[Any], streams: NDArray[Any]) -> NDArray[Any]: ...
