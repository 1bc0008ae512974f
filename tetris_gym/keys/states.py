"""Snapshots of the game by key presses."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tetris_gym import rendering
from tetris_gym.errors import Refusal
from tetris_gym.keys.rotation import shape_of
from tetris_gym.keys.rules import KeyRules
from tetris_gym.rules import Rules
from tetris_gym.states import GameState, state_dtype

_FALLING = (
    "rows_below",
    "column",
    "rotation",
    "fall_timer",
    "lock_timer",
    "restarts",
    "fewest_rows_below",
    "hold_used",
)


@functools.lru_cache(64)
def key_state_dtype(rules: Rules) -> np.dtype[np.void]:
    """One game: what only this game has, and then under `game` a state of the placement game."""
    fields: list[Any] = [(name, "<i4") for name in _FALLING]
    fields += [("gap_generator", "<u8"), ("placed", "<i8"), ("garbage_timer", "<i4"), ("unused", "<i4")]
    return np.dtype([*fields, ("game", state_dtype(rules))])


class KeyState(NamedTuple):
    """A snapshot of one game by keys, its timers and generators included. It is immutable, hashable and picklable.

    Attributes:
        rules: The board's size, and the other rules that both games have.
        key_rules: Gravity, the lock delay and garbage.
        data: The bytes of its `array`.
    """

    rules: Rules
    key_rules: KeyRules
    data: bytes

    @property
    def array(self) -> NDArray[np.void]:
        """The game as an array of length 1, with the fields of `key_state_dtype`."""
        return np.frombuffer(self.data, key_state_dtype(self.rules))

    @property
    def game(self) -> GameState:
        """The board and the pieces, as a snapshot of `StewTetris-v0` under the same `rules`."""
        return GameState(self.rules, self.array["game"].tobytes())

    @property
    def board(self) -> NDArray[np.uint8]:
        """The locked cells, row 0 on top."""
        return self.game.board

    @property
    def falling(self) -> tuple[tuple[int, int], ...]:
        """The (row, column) of the piece's four cells, in reading order. Above the board, rows are negative."""
        record = self.array[0]
        cells = shape_of(int(record["game"]["piece"]), int(record["rotation"])).cells
        top, left = self.rules.height - int(record["rows_below"]) - len(cells), int(record["column"])
        return tuple((top + row, left + column) for row, column in np.argwhere(cells).tolist())

    @property
    def rotation(self) -> int:
        """The quarter turns clockwise from the piece's start, 0 to 3."""
        return int(self.array["rotation"][0])

    @property
    def placed(self) -> int:
        """The pieces that have locked."""
        return int(self.array["placed"][0])

    @property
    def piece(self) -> int:
        """The falling piece, as an index into `"IOTSZJL"`."""
        return self.game.piece

    @property
    def queue(self) -> tuple[int, ...]:
        """The shown pieces, next first."""
        return self.game.queue

    @property
    def held(self) -> int:
        """The piece in the hold, or -1 for none."""
        return self.game.held

    @property
    def lines(self) -> int:
        """The lines cleared so far."""
        return self.game.lines

    @property
    def score(self) -> float:
        """The points so far."""
        return self.game.score

    def scene(self) -> rendering.Scene:
        """Describe the position for drawing.

        Returns:
            What `render` draws.
        """
        return rendering.scene(self.game)._replace(falling=self.falling)


class KeyVectorState(NamedTuple):
    """A snapshot of every game of a `KeysVectorEnv`. It is immutable, hashable and picklable.

    Attributes:
        rules: The board's size, and the other rules that both games have.
        key_rules: Gravity, the lock delay and garbage.
        data: The bytes of its `array`.
        clocks: The steps that count toward each game's time limit, packed.
    """

    rules: Rules
    key_rules: KeyRules
    data: bytes
    clocks: bytes

    @property
    def array(self) -> NDArray[np.void]:
        """The games, with the fields of `key_state_dtype`."""
        return np.frombuffer(self.data, key_state_dtype(self.rules))


def state_bytes(state: object, rules: Rules, key_rules: KeyRules) -> bytes:
    """What `restore_state` hands the engine, which checks each game in it."""
    if not isinstance(state, KeyState | KeyVectorState):
        raise Refusal(f"the state must come from clone_state() of StewTetrisKeys-v0, not be a {type(state).__name__}")
    if type(state.data) is not bytes:
        raise Refusal(f"the state is damaged: its data are a {type(state.data).__name__}, not bytes")
    if (state.rules, state.key_rules) != (rules, key_rules):
        raise Refusal(
            f"the state comes from a game with other rules ({state.rules}, {state.key_rules}),"
            f" not from these ({rules}, {key_rules})"
        )
    return state.data
