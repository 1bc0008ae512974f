"""Stored games: arrays of them for the simulator, and snapshots of the environments."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tetris_gym.errors import Refusal
from tetris_gym.rules import Rules

States = NDArray[np.void]
FORMAT_VERSION = 1
MAX_GAMES = 1 << 24


@functools.cache
def state_dtype(height: int) -> np.dtype[np.void]:
    """One game. `rows` starts at the floor, with bit 0 on the left; `bag` has a bit for each piece left in it."""
    head = [("generator", "<u8"), ("lines", "<i8"), ("signature", "<u4"), ("piece", "u1"), ("bag", "u1")]
    return np.dtype([*head, ("lost", "?"), ("unused", "u1"), ("rows", "<u2", (height,))])


def signature(rules: Rules) -> int:
    """The format version and the rules as one number, a byte each for version, options, height and width."""
    options = (rules.randomizer == "bag") | (rules.overflow == "after_clear") << 1
    return FORMAT_VERSION << 24 | options << 16 | rules.height << 8 | rules.width


def refusal(found: int, rules: Rules) -> Refusal:
    """Why a state with the signature `found` cannot be played under `rules`."""
    version, options, height, width = found.to_bytes(4)
    if version > FORMAT_VERSION:
        return Refusal(f"the state has format version {version}: it is damaged, or needs a newer stew-tetris")
    if version == 0 or found == signature(rules):
        return Refusal("the state is damaged: it holds no valid board and piece")
    theirs = f"{width}x{height}, {('uniform', 'bag')[options & 1]}, {'after' if options & 2 else 'before'}_clear"
    return Refusal(f"the state comes from a game with other rules ({theirs}), not from these ({rules})")


def as_bytes(states: States) -> NDArray[np.uint8]:
    """A view with a row of bytes for each state. NumPy copies these many times as fast as records, field by field."""
    return states[..., None].view(np.uint8)


def blank_states(rules: Rules, count: int) -> States:
    states = np.zeros(count, state_dtype(rules.height))
    states["signature"] = signature(rules)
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


class GameState(NamedTuple):
    """A snapshot of one game, its piece generator included. It is immutable, hashable and picklable."""

    rules: Rules
    data: bytes

    @property
    def array(self) -> States:
        """The game as a state array of length 1, for the simulator."""
        return np.frombuffer(self.data, state_dtype(self.rules.height))

    @property
    def board(self) -> NDArray[np.uint8]:
        return unpack_rows(self.array["rows"][0], self.rules.width)

    @property
    def piece(self) -> int:
        return int(self.array["piece"][0])

    @property
    def lines(self) -> int:
        return int(self.array["lines"][0])


class VectorState(NamedTuple):
    """A snapshot of every game of a vector environment, and of the steps that count toward its time limit."""

    rules: Rules
    data: bytes
    clocks: bytes

    @property
    def array(self) -> States:
        """The games as a state array, for the simulator."""
        return np.frombuffer(self.data, state_dtype(self.rules.height))


def as_states(games: States | np.void | GameState | VectorState, rules: Rules) -> States:
    """A snapshot, a record or a state array as a contiguous state array. The engine checks what each record holds."""
    usual = state_dtype(rules.height)
    array = np.atleast_1d(games.array if isinstance(games, GameState | VectorState) else games)
    if array.dtype.names == usual.names and array.ndim == 1:
        if array.dtype["rows"].shape == (rules.height,):
            return np.ascontiguousarray(array, usual)
        if len(array):
            raise refusal(int(array["signature"][0]) & 0xFFFFFFFF, rules)
    raise Refusal(
        f"states must be a snapshot or a one-dimensional state array, not shape {array.shape} of {array.dtype}"
    )
