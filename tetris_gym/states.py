"""Stored games: arrays of them for the simulator, and snapshots of the environments."""

import dataclasses
import functools
import itertools
import zlib
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tetris_gym.errors import Refusal
from tetris_gym.rules import MAX_PREVIEW, Placement, Rules, allowed_values

States = NDArray[np.void]
FORMAT_VERSION = 1
MAX_GAMES = 1 << 24
# The changes to the default rules that a signature spells out. The index is its options byte.
_OPTIONS: tuple[dict[str, str], ...] = (
    {},
    {"randomizer": "bag"},
    {"overflow": "after_clear"},
    {"randomizer": "bag", "overflow": "after_clear"},
)
_CHECKSUM_BIT = 1 << 31
_MAX_GUESSES = 10_000  # at the rules behind a signature


@functools.lru_cache(64)
def state_dtype(rules: Rules) -> np.dtype[np.void]:
    """One game. `rows` starts at the floor, with bit 0 on the left; `bag` has a bit for each piece left in it.

    A preview, a scoring or a sequence brings `score`, `position` (in the sequence), `held` (-1 for none) and `queue`.
    """
    is_long = rules.preview > 0 or rules.scoring != "lines" or rules.randomizer == "sequence"
    return _state_dtype(rules.height, rules.preview, is_long)


@functools.cache
def _state_dtype(height: int, preview: int, is_long: bool) -> np.dtype[np.void]:
    fields: list[Any] = [("generator", "<u8"), ("lines", "<i8"), ("signature", "<u4")]
    fields += [("piece", "u1"), ("bag", "u1"), ("lost", "?"), ("unused", "u1")]
    if is_long:
        fields += [("score", "<f8"), ("position", "<u4"), ("held", "i1")]
        fields += [("queue", "u1", (preview,)), ("spare", "u1", (MAX_PREVIEW + 1 - preview,))]
    return np.dtype([*fields, ("rows", "<u2", (height,))])


@functools.lru_cache(64)
def signature(rules: Rules) -> int:
    """The format version and the rules as one 32-bit number. A rule at its default leaves no trace in it.

    under `_OPTIONS`:       a byte each for the version, the options, the height and the width
    under any other rules:  a set top bit, and 31 bits of a checksum
    """
    options = {name: value for name, value in rules.changes().items() if name not in ("width", "height")}
    if options in _OPTIONS:
        return int.from_bytes([FORMAT_VERSION, _OPTIONS.index(options), rules.height, rules.width])
    described = repr((FORMAT_VERSION, rules.width, rules.height, sorted(options.items())))
    return _CHECKSUM_BIT | zlib.crc32(described.encode())


def _rules_behind(found: int, ours: Rules) -> Rules | None:
    """The rules with this signature, if they can be told. A checksum is matched only on a board of our size."""
    choices: dict[str, Collection[Any]] = {
        rule.name: allowed_values(rule) or {rule.default, getattr(ours, rule.name), *rule.metadata.get("usual", ())}
        for rule in dataclasses.fields(ours)
    }
    _, _, height, width = found.to_bytes(4)
    if found & _CHECKSUM_BIT:
        height, width = ours.height, ours.width
    choices |= {"height": [height], "width": [width]}
    for values in itertools.islice(itertools.product(*choices.values()), _MAX_GUESSES):
        try:
            guess = type(ours)(*values)
        except Refusal:
            continue
        if signature(guess) == found:
            return guess
    return None


def other_rules(theirs: Rules, ours: Rules) -> Refusal:
    return Refusal(f"the state comes from a game with other rules ({theirs}), not from these ({ours})")


def refusal(found: int, rules: Rules) -> Refusal:
    """Why a state with the signature `found` cannot be played under `rules`."""
    version = FORMAT_VERSION if found & _CHECKSUM_BIT else found >> 24
    if version > FORMAT_VERSION:
        return Refusal(f"the state has format version {version}: it is damaged, or needs a newer stew-tetris")
    if version == 0 or found == signature(rules):
        return Refusal("the state is damaged: it holds no valid board and piece")
    theirs = _rules_behind(found, rules)
    if theirs is None:
        return Refusal(f"the state is damaged, or comes from a game with other rules than these ({rules})")
    return other_rules(theirs, rules)


def _fields(states: States) -> tuple[str, ...]:
    return states.dtype.names or ()


def as_bytes(states: States) -> NDArray[np.uint8]:
    """A view with a row of bytes for each state. NumPy copies these many times as fast as records, field by field."""
    return states[..., None].view(np.uint8)


def blank_states(rules: Rules, count: int) -> States:
    states = np.zeros(count, state_dtype(rules))
    states["signature"] = signature(rules)
    if "held" in _fields(states):
        states["held"] = -1
    return states


def pack_boards(boards: ArrayLike, rules: Rules) -> States:
    """States that hold the given (N, H, W) boards of 0 and 1, row 0 on top, and as yet no piece."""
    cells = np.asarray(boards)
    if cells.ndim != 3 or cells.shape[1:] != (rules.height, rules.width):
        raise Refusal(f"a board must have shape ({rules.height}, {rules.width}), not {cells.shape[1:]}")
    if cells.dtype.kind not in "fiub" or not ((cells == 0) | (cells == 1)).all():
        raise Refusal("a board must hold only the numbers 0 and 1")
    rows = cells.astype(np.uint16) @ (1 << np.arange(rules.width, dtype=np.uint16))
    full = rows == (1 << rules.width) - 1
    if full.any():
        raise Refusal(f"row {np.argwhere(full)[0, 1]} of the board is full, and would have been cleared")
    states = blank_states(rules, len(cells))
    states["rows"] = rows[:, ::-1]
    return states


def unpack_rows(rows: NDArray[np.uint16], width: int) -> NDArray[np.uint8]:
    """Turn (..., H) bit rows into (..., H, W) boards of 0 and 1, row 0 on top."""
    top_first = np.ascontiguousarray(rows[..., ::-1], "<u2")
    return np.unpackbits(top_first[..., None].view(np.uint8), axis=-1, count=width, bitorder="little")


def summed_heights(rows: NDArray[np.uint16]) -> NDArray[np.uint16]:
    """Of the columns of (..., H) bit rows. Each row adds one for every column with a filled cell in it or above it."""
    covered, total = np.zeros((2, *rows.shape[:-1]), np.uint16)
    for row in np.moveaxis(rows, -1, 0)[::-1]:
        covered |= row
        total += np.bitwise_count(covered)
    return total


def points(states: States) -> NDArray[np.float64]:
    """The rewards that each game has earned so far."""
    return states["score" if "score" in _fields(states) else "lines"].astype(np.float64)


class GameState(NamedTuple):
    """A snapshot of one game, its piece generator included. It is immutable, hashable and picklable.

    Attributes:
        rules: Those of the game.
        data: The bytes of its `array`.
    """

    rules: Rules
    data: bytes

    @property
    def array(self) -> States:
        """The game as a state array of length 1, for the simulator."""
        return np.frombuffer(self.data, state_dtype(self.rules))

    @property
    def board(self) -> NDArray[np.uint8]:
        """The (H, W) board of 0 and 1, row 0 on top."""
        return unpack_rows(self.array["rows"][0], self.rules.width)

    @property
    def piece(self) -> int:
        """The piece to place, as an index into `"IOTSZJL"`."""
        return int(self.array["piece"][0])

    @property
    def lines(self) -> int:
        """The lines cleared so far."""
        return int(self.array["lines"][0])

    @property
    def score(self) -> float:
        """The points so far, which are lines unless the rules have another scoring."""
        return float(points(self.array)[0])

    @property
    def queue(self) -> tuple[int, ...]:
        """The shown pieces, next first."""
        return tuple(self.array["queue"][0].tolist()) if self.rules.preview else ()

    @property
    def held(self) -> int:
        """The piece in the hold, or -1 for none."""
        return int(self.array["held"][0]) if self.rules.hold else -1

    def placements(self) -> list[Placement | None]:
        """List what the actions stand for.

        Returns:
            The shape and column of each action. With a hold, None fills the gap between the two pieces' placements.
        """
        listed: list[Placement | None] = [*self.rules.placements(self.piece)]
        if self.rules.hold:
            listed += [None] * (self.rules.most_placements - len(listed))
            listed += self.rules.placements(self.queue[0] if self.held < 0 else self.held)
        return listed


class VectorState(NamedTuple):
    """A snapshot of every game of a vector environment. It is immutable, hashable and picklable.

    Attributes:
        rules: Those of the games.
        data: The bytes of its `array`.
        clocks: The steps that count toward each game's time limit, packed.
    """

    rules: Rules
    data: bytes
    clocks: bytes

    @property
    def array(self) -> States:
        """The games as a state array, for the simulator."""
        return np.frombuffer(self.data, state_dtype(self.rules))


def _shapes(dtype: np.dtype[Any]) -> list[tuple[str, tuple[int, ...]]]:
    return [(name, dtype[name].shape) for name in dtype.names or ()]


def as_state_array(given: NDArray[Any], rules: Rules) -> States:
    """Records with the fields of a state, in any byte order, as a state array."""
    dtype, array = state_dtype(rules), np.atleast_1d(given)
    if array.ndim == 1:
        if array.dtype == dtype or _shapes(array.dtype) == _shapes(dtype):
            return np.ascontiguousarray(array, dtype)
        if len(array) and ("signature", ()) in _shapes(array.dtype) and array.dtype["signature"].kind in "iu":
            raise refusal(int(array["signature"][0]) & 0xFFFFFFFF, rules)
    raise Refusal(
        f"states must be a snapshot or a one-dimensional state array, not shape {array.shape} of {array.dtype}"
    )
