"""The settings that define a game, and the seven pieces."""

import operator
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from tetris_gym.errors import Refusal

Randomizer = Literal["uniform", "bag"]
Overflow = Literal["before_clear", "after_clear"]

PIECES = "IOTSZJL"
MIN_SIZE, MAX_WIDTH, MAX_HEIGHT = 4, 16, 50

# Each piece's rotations in action order, drawn top row first.
_ROTATIONS = {
    "I": ("####", "#/#/#/#"),
    "O": ("##/##",),
    "T": (".#./###", "###/.#.", "#./##/#.", ".#/##/.#"),
    "S": (".##/##.", "#./##/.#"),
    "Z": ("##./.##", ".#/##/#."),
    "J": ("#../###", "###/..#", ".#/.#/##", "##/#./#."),
    "L": ("..#/###", "###/#..", "#./#./##", "##/.#/.#"),
}


def whole_number(name: str, value: object, low: int, high: int) -> int:
    """Return `value` as an int, or raise a ValueError that names it and its limits."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not low <= value <= high:
        raise Refusal(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}")
    return operator.index(value)


def piece_index(piece: object) -> int:
    """Turn a letter of IOTSZJL, or an index into it, into the index."""
    if isinstance(piece, str) and piece.upper() in tuple(PIECES):
        return PIECES.index(piece.upper())
    return whole_number(f"piece, unless it is a letter of {PIECES},", piece, 0, 6)


class Placement(NamedTuple):
    """What an action stands for: a rotation (row 0 on top) and the column of its left edge."""

    shape: NDArray[np.uint8]
    column: int


@dataclass(frozen=True)
class Rules:
    """The board and the two rules on which published scores differ.

    Attributes:
        width: Columns of the board, 4 to 16.
        height: Rows of the board, 4 to 50.
        randomizer: `uniform` draws pieces independently; `bag` deals shuffled sets of all seven.
        overflow: Whether a piece that sticks out of the top loses before full rows vanish, or only after.
    """

    width: int = 10
    height: int = 10
    randomizer: Randomizer = "uniform"
    overflow: Overflow = "before_clear"

    def __post_init__(self) -> None:
        object.__setattr__(self, "width", whole_number("width", self.width, MIN_SIZE, MAX_WIDTH))
        object.__setattr__(self, "height", whole_number("height", self.height, MIN_SIZE, MAX_HEIGHT))
        for name, choices in (("randomizer", get_args(Randomizer)), ("overflow", get_args(Overflow))):
            value = getattr(self, name)
            if not isinstance(value, str) or value not in choices:
                raise Refusal(f"{name} must be {choices[0]!r} or {choices[1]!r}, not {value!r}")

    def __str__(self) -> str:
        return f"{self.width}x{self.height}, {self.randomizer}, {self.overflow}"

    @property
    def actions(self) -> int:
        """The size of the action space: the number of placements of T, J or L."""
        return 4 * self.width - 6

    def placements(self, piece: int | str) -> list[Placement]:
        """The distinct placements of a piece; the list's index is the action."""
        drawings = _ROTATIONS[PIECES[piece_index(piece)]]
        shapes = [np.array([[cell == "#" for cell in row] for row in text.split("/")], np.uint8) for text in drawings]
        return [Placement(shape, column) for shape in shapes for column in range(self.width - shape.shape[1] + 1)]
