"""The settings that define a game, and the seven pieces."""

import operator
from collections.abc import Sequence
from dataclasses import Field, dataclass, field, fields
from typing import Any, Literal, NamedTuple, Self, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from tetris_gym.errors import Refusal

Randomizer = Literal["uniform", "bag"]
Overflow = Literal["before_clear", "after_clear"]

PIECES = "IOTSZJL"
MIN_SIZE, MAX_WIDTH, MAX_HEIGHT = 4, 16, 50
NO_CAP = 1 << 62  # pieces: the greatest cap, which no game reaches
MAX_SEED = (1 << 128) - 1

_ALWAYS_IN_THE_LABEL = ("width", "height", "randomizer", "overflow")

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


def allowed_values(rule: Field[Any]) -> Sequence[Any]:
    """The values that a field of `Rules` may have; none if they cannot be listed."""
    if get_origin(rule.type) is Literal:
        return get_args(rule.type)
    if rule.type is bool:
        return (False, True)
    return rule.metadata.get("range", ())


def _checked(rule: Field[Any], value: Any) -> Any:
    """The value in the form that `Rules` keeps."""
    if "check" in rule.metadata:
        return rule.metadata["check"](value)
    allowed = allowed_values(rule)
    if not allowed:
        raise TypeError(f"the rule {rule.name} must be a Literal or a bool, or have a range or a check")
    if isinstance(allowed, range):
        return whole_number(rule.name, value, allowed[0], allowed[-1])
    if isinstance(value, np.generic):
        value = value.item()
    for choice in allowed:
        if isinstance(value, type(choice)) and value == choice:
            return choice
    raise Refusal(f"{rule.name} must be {' or '.join(map(repr, allowed))}, not {value!r}")


# The only list of the rules: keywords, checks, labels and the signatures of states derive from these fields.
# A field is a Literal or a bool, or has metadata: a "range" of whole numbers, or a "check", which is a function that
# returns the value in a hashable form or raises a Refusal. A new field's default is the game as it was without it.
@dataclass(frozen=True)
class Rules:
    """The board and the rules on which published scores differ.

    Attributes:
        width: Columns of the board, 4 to 16.
        height: Rows of the board, 4 to 50.
        randomizer: `uniform` draws pieces independently; `bag` deals shuffled sets of all seven.
        overflow: Whether a piece that sticks out of the top loses before full rows vanish, or only after.
    """

    width: int = field(default=10, metadata={"range": range(MIN_SIZE, MAX_WIDTH + 1)})
    height: int = field(default=10, metadata={"range": range(MIN_SIZE, MAX_HEIGHT + 1)})
    randomizer: Randomizer = "uniform"
    overflow: Overflow = "before_clear"

    def __post_init__(self) -> None:
        for rule in fields(self):
            object.__setattr__(self, rule.name, _checked(rule, getattr(self, rule.name)))

    @classmethod
    def from_arguments(cls, in_order: Sequence[Any], keywords: dict[str, Any]) -> Self:
        """The rules from those arguments of an environment that are not its own."""
        names = [rule.name for rule in fields(cls)]
        for keyword in keywords:
            if keyword not in names:
                raise TypeError(
                    f"unknown keyword {keyword!r}: it is neither an argument of the environment"
                    f" nor one of the rules, which are {', '.join(names)}"
                )
        return cls(*in_order, **keywords)

    def __str__(self) -> str:
        further = [f"{name}={value}" for name, value in self.changes().items() if name not in _ALWAYS_IN_THE_LABEL]
        return ", ".join([f"{self.width}x{self.height}", self.randomizer, self.overflow, *further])

    def changes(self) -> dict[str, Any]:
        """The rules that are not at their defaults, by name."""
        return {
            rule.name: getattr(self, rule.name) for rule in fields(self) if getattr(self, rule.name) != rule.default
        }

    @property
    def actions(self) -> int:
        """The size of the action space: the number of placements of T, J or L."""
        return 4 * self.width - 6

    def placements(self, piece: int | str) -> list[Placement]:
        """The distinct placements of a piece; the list's index is the action."""
        drawings = _ROTATIONS[PIECES[piece_index(piece)]]
        shapes = [np.array([[cell == "#" for cell in row] for row in text.split("/")], np.uint8) for text in drawings]
        return [Placement(shape, column) for shape in shapes for column in range(self.width - shape.shape[1] + 1)]
