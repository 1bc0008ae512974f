"""The Super Rotation System: each piece's four states, and the places that a key tries."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tetris_gym.keys.rules import Key
from tetris_gym.rules import PIECES

# Each piece in state 0, in the box in which it turns, top row first.
_BOXES = {
    "I": "..../####/..../....",
    "O": "##/##",
    "T": ".#./###/...",
    "S": ".##/##./...",
    "Z": "##./.##/...",
    "J": "#../###/...",
    "L": "..#/###/...",
}
# The offsets (right, up) that a clockwise turn tries, by the state that it leaves.
_KICKS = (
    ((0, 0), (-1, 0), (-1, 1), (0, -2), (-1, -2)),
    ((0, 0), (1, 0), (1, -1), (0, 2), (1, 2)),
    ((0, 0), (1, 0), (1, 1), (0, -2), (1, -2)),
    ((0, 0), (-1, 0), (-1, -1), (0, 2), (-1, 2)),
)
_KICKS_OF_I = (
    ((0, 0), (-2, 0), (1, 0), (-2, -1), (1, 2)),
    ((0, 0), (-1, 0), (2, 0), (-1, 2), (2, -1)),
    ((0, 0), (2, 0), (-1, 0), (2, 1), (-1, -2)),
    ((0, 0), (1, 0), (-2, 0), (1, -2), (-2, 1)),
)
_SHIFTS = {Key.LEFT: (-1, 0), Key.RIGHT: (1, 0), Key.DOWN: (0, -1)}


class Shape(NamedTuple):
    """A piece in one state, without the empty rows and columns of its box."""

    cells: NDArray[np.bool_]  # row 0 on top
    left: int  # the empty columns of the box on its left
    bottom: int  # and the empty rows below it


class Move(NamedTuple):
    """The state that a piece would be in, and how far its leftmost and its lowest cell would move."""

    rotation: int
    right: int
    up: int


@functools.cache
def shape_of(piece: int, rotation: int) -> Shape:
    box = np.rot90([[cell == "#" for cell in row] for row in _BOXES[PIECES[piece]].split("/")], -rotation)
    rows, columns = box.nonzero()
    return Shape(box[box.any(1)][:, box.any(0)], int(columns.min()), len(box) - 1 - int(rows.max()))


@functools.cache
def moves(piece: int, rotation: int, key: Key) -> list[Move]:
    """What a key tries, in order. The first that fits is made."""
    kicks = _KICKS_OF_I if PIECES[piece] == "I" else _KICKS  # O fits without one
    if key == Key.CLOCKWISE:
        turned = (rotation + 1) % 4
        offsets = list(kicks[rotation])
    elif key == Key.ANTICLOCKWISE:
        turned = (rotation - 1) % 4
        offsets = [(-right, -up) for right, up in kicks[turned]]
    else:
        return [Move(rotation, *_SHIFTS.get(key, (0, 0)))]
    old, new = shape_of(piece, rotation), shape_of(piece, turned)
    return [Move(turned, right + new.left - old.left, up + new.bottom - old.bottom) for right, up in offsets]
