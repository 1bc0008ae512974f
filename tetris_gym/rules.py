"""The settings that define a game, and the seven pieces."""

import operator
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import Field, dataclass, field, fields
from typing import Any, Literal, NamedTuple, Self, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from tetris_gym.errors import Refusal

Randomizer = Literal["uniform", "bag", "nes", "sequence"]
Overflow = Literal["before_clear", "after_clear"]

PIECES = "IOTSZJL"
"""The letters of the seven pieces. Wherever a piece is a number, that is an index into this."""

MIN_SIZE, MAX_WIDTH, MAX_HEIGHT = 4, 16, 50
MAX_PREVIEW, MAX_LETTERS, MAX_POINTS = 6, 100_000, 10**12
NO_CAP = 1 << 62  # pieces: the greatest cap, which no game reaches
MAX_SEED = (1 << 128) - 1

# The reward for 1, 2, 3 and 4 lines.
SCORINGS = {"lines": (1, 2, 3, 4), "nes": (40, 100, 300, 1200), "guideline": (100, 300, 500, 800)}

# After each piece, the chances of I, O, T, S, Z, J and L in 64ths: the NES game's generator, given ideal random bits.
NES_CHANCES = {
    "I": (2, 10, 10, 12, 10, 10, 10),
    "O": (10, 4, 10, 10, 10, 10, 10),
    "T": (10, 10, 2, 10, 12, 10, 10),
    "S": (10, 10, 10, 4, 10, 10, 10),
    "Z": (10, 10, 10, 10, 2, 12, 10),
    "J": (10, 10, 12, 10, 10, 2, 10),
    "L": (10, 10, 12, 10, 10, 10, 2),
}

_WHOLE = (int, np.integer)
_INDEXES = {letter: index for index, piece in enumerate(PIECES) for letter in (piece, piece.lower())}
_LONGEST_IN_A_LABEL = 20  # letters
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
    if isinstance(value, bool) or not isinstance(value, _WHOLE) or not low <= value <= high:
        raise Refusal(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}")
    return operator.index(value)


def check_keywords(keywords: Iterable[str], names: Sequence[str]) -> None:
    """Refuse any of an environment's further keywords that is not among the `names` of its rules."""
    for keyword in keywords:
        if keyword not in names:
            raise TypeError(
                f"unknown keyword {keyword!r}: it is neither an argument of the environment"
                f" nor one of the rules, which are {', '.join(names)}"
            )


def piece_index(piece: object) -> int:
    """Turn a letter of IOTSZJL, or an index into it, into the index."""
    if isinstance(piece, str) and piece in _INDEXES:
        return _INDEXES[piece]
    return whole_number(f"piece, unless it is a letter of {PIECES},", piece, 0, 6)


def _letters(given: object) -> str:
    if not isinstance(given, str) or not given:
        raise Refusal(f"tetrominoes must be a string of letters from {PIECES}, not {given!r}")
    if len(given) > MAX_LETTERS:
        raise Refusal(f"tetrominoes may have at most {MAX_LETTERS:,} letters, not {len(given):,}")
    if strays := sorted(set(given) - set(PIECES + PIECES.lower())):
        raise Refusal(f"tetrominoes must be letters from {PIECES}, but {strays[0]!r} is no piece")
    return str(given).upper()


def _scoring(given: Any) -> str | tuple[float, ...]:
    """A name, or four numbers, which may also come as text with commas. Whole ones are kept as ints."""
    if isinstance(given, str) and given in SCORINGS:
        return str(given)
    listed = given.split(",") if isinstance(given, str) else given
    try:
        points = [float(number) for number in listed] if isinstance(listed, list | tuple | np.ndarray) else []
    except (TypeError, ValueError, OverflowError):
        points = []
    if len(points) != 4 or not all(abs(number) <= MAX_POINTS for number in points):
        raise Refusal(
            f"scoring must be {', '.join(map(repr, SCORINGS))} or the rewards for 1, 2, 3 and 4 lines, as four numbers"
            f" no larger than {MAX_POINTS:.0e}; not {given!r}"
        )
    return tuple(int(number) if number.is_integer() else number for number in points)


def _label(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    if isinstance(value, str) and len(value) > _LONGEST_IN_A_LABEL:
        return f"{value[:10]}... ({len(value):,} letters, checksum {zlib.crc32(value.encode()):08x})"
    return str(value)


class Placement(NamedTuple):
    """What an action stands for: a rotation of the piece, and a column.

    Attributes:
        shape: The piece's cells as 0 and 1, row 0 on top.
        column: That of the shape's left edge, from 0.
    """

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
# returns the value in a hashable form or raises a Refusal. With a check may come "usual" values, by which an error
# can tell a stranger's rules. A new field's default is the game as it was without it.
@dataclass(frozen=True)
class Rules:
    """The board and the rules on which published scores differ.

    Attributes:
        width: Columns of the board, 4 to 16.
        height: Rows of the board, 4 to 50.
        randomizer: `uniform` draws pieces independently; `bag` deals shuffled sets of them; `nes` seldom repeats one,
            as the NES game does; `sequence` deals the letters of `tetrominoes` in order, again and again.
        overflow: Whether a piece that sticks out of the top loses before full rows vanish, or only after.
        preview: How many of the coming pieces are shown, 0 to 6.
        hold: Whether a piece may be put aside for later, which doubles the actions. It needs a preview.
        tetrominoes: The letters to deal from, of IOTSZJL. SZ on 10x20 is SZ-Tetris.
        scoring: The reward for 1, 2, 3 and 4 lines: `lines`, `nes`, `guideline`, or four numbers such as 1,3,5,8.
    """

    width: int = field(default=10, metadata={"range": range(MIN_SIZE, MAX_WIDTH + 1)})
    height: int = field(default=10, metadata={"range": range(MIN_SIZE, MAX_HEIGHT + 1)})
    randomizer: Randomizer = "uniform"
    overflow: Overflow = "before_clear"
    preview: int = field(default=0, metadata={"range": range(MAX_PREVIEW + 1)})
    hold: bool = False
    tetrominoes: str = field(default=PIECES, metadata={"check": _letters, "usual": ["SZ"]})
    scoring: str | Sequence[float] = field(default="lines", metadata={"check": _scoring, "usual": list(SCORINGS)})

    def __post_init__(self) -> None:
        for rule in fields(self):
            object.__setattr__(self, rule.name, _checked(rule, getattr(self, rule.name)))
        if self.hold and not self.preview:
            raise Refusal("hold needs a preview of at least 1, because an empty hold takes the next piece")
        if self.randomizer != "sequence":
            in_order = "".join(letter for letter in PIECES if letter in self.tetrominoes)
            if len(in_order) < len(self.tetrominoes):
                raise Refusal(
                    f"tetrominoes={_label(self.tetrominoes)} repeats a letter, which needs randomizer='sequence'"
                )
            object.__setattr__(self, "tetrominoes", in_order)  # so that equal games have equal rules
        if self.randomizer == "nes" and self.tetrominoes != PIECES:
            raise Refusal(f"the randomizer 'nes' needs all seven tetrominoes, not {self.tetrominoes}")

    @classmethod
    def from_arguments(cls, in_order: Sequence[Any], keywords: dict[str, Any]) -> Self:
        """Make the rules from those arguments of an environment that are not its own.

        Args:
            in_order: The first fields, without their names.
            keywords: Further fields, by name.

        Returns:
            The rules.
        """
        check_keywords(keywords, [rule.name for rule in fields(cls)])
        return cls(*in_order, **keywords)

    def __str__(self) -> str:
        further = [
            f"{name}={_label(value)}" for name, value in self.changes().items() if name not in _ALWAYS_IN_THE_LABEL
        ]
        return ", ".join([f"{self.width}x{self.height}", self.randomizer, self.overflow, *further])

    def changes(self) -> dict[str, Any]:
        """Tell how these rules differ from the defaults.

        Returns:
            The rules that are not at their defaults, by name.
        """
        return {
            rule.name: getattr(self, rule.name) for rule in fields(self) if getattr(self, rule.name) != rule.default
        }

    @property
    def most_placements(self) -> int:
        """The number of placements of T, J or L. With a hold, the actions from this one on swap first."""
        return 4 * self.width - 6

    @property
    def actions(self) -> int:
        """The size of the action space."""
        return 2 * self.most_placements if self.hold else self.most_placements

    @property
    def rewards(self) -> tuple[float, ...]:
        """The reward for a piece that clears 0, 1, 2, 3 and 4 lines."""
        return (0, *(SCORINGS[self.scoring] if isinstance(self.scoring, str) else self.scoring))

    def dealt_piece(self, piece: object) -> int:
        """Check that these rules can deal a piece.

        Args:
            piece: A letter of `"IOTSZJL"`, or an index into it.

        Returns:
            The piece's index.
        """
        index = piece_index(piece)
        if PIECES[index] not in self.tetrominoes:
            raise Refusal(
                f"piece {PIECES[index]} is not among the tetrominoes of these rules, {_label(self.tetrominoes)}"
            )
        return index

    def placements(self, piece: int | str) -> list[Placement]:
        """List the distinct placements of a piece.

        Args:
            piece: A letter of `"IOTSZJL"`, or an index into it.

        Returns:
            The placements, by rotation and then from the left. The list's index is the action.

        Examples:
            >>> from tetris_gym import Rules
            >>> [placement.column for placement in Rules(width=6).placements("O")]
            [0, 1, 2, 3, 4]
        """
        drawings = _ROTATIONS[PIECES[piece_index(piece)]]
        shapes = [np.array([[cell == "#" for cell in row] for row in text.split("/")], np.uint8) for text in drawings]
        return [Placement(shape, column) for shape in shapes for column in range(self.width - shape.shape[1] + 1)]


def scans_for_a_move(rules: Rules, look_ahead: bool = True) -> int:
    """About how many times a linear policy measures all placements of a piece, to choose one move."""
    hands = 1 + rules.hold
    return hands * rules.actions if look_ahead and rules.preview else hands
