"""What the single and the vector environment share: spaces, reset options and the checks on snapshots."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from tetris_gym.adapters.calls import own_states, snapshot_bytes
from tetris_gym.engine.game import Engine
from tetris_gym.engine.placements import observation_parts
from tetris_gym.errors import Refusal
from tetris_gym.features import upper_bounds
from tetris_gym.rules import Rules
from tetris_gym.states import GameState, States, VectorState, pack_boards

Snapshot = GameState | VectorState | States | np.void  # from `clone_state`, or from the simulator


def observation_space(engine: Engine, observation: str) -> spaces.Space[Any]:
    parts = observation_parts(engine, observation)
    named = {name: _space(engine, name, shape) for name, (shape, _) in parts.items()}
    return spaces.Dict(named) if len(named) > 1 else named[observation]


def _space(engine: Engine, part: str, shape: tuple[int, ...]) -> spaces.Space[Any]:
    if part == "features":
        high = np.tile(upper_bounds(engine.features, engine.rules), (shape[0], 1))
        return spaces.Box(np.where(np.isinf(high), -high, 0), high, dtype=np.float32)
    if part == "piece":
        return spaces.Discrete(7)
    if part == "held":
        return spaces.Discrete(8)
    if part == "queue":
        return spaces.MultiDiscrete(np.full(shape, 7))
    return spaces.Box(0, 255 if part == "image" else 1, shape, np.uint8)


def checked_render_mode(mode: str | None, modes: list[str]) -> str | None:
    if mode is not None and mode not in modes:
        raise Refusal(f"render_mode must be None or one of {', '.join(modes)}, not {mode!r}")
    return mode


def starting_position(options: Mapping[str, Any] | None, rules: Rules) -> tuple[bytes | None, int]:
    """Read the options of `reset`: the board as the bytes of a state or None, and the piece or -1."""
    if not options:
        return None, -1
    if unknown := set(options) - {"board", "piece"}:
        raise Refusal(f"unknown reset option {unknown.pop()!r}; the options are 'board' and 'piece'")
    board, piece = options.get("board"), options.get("piece")
    position = None if board is None else pack_boards([board], rules).tobytes()
    return position, -1 if piece is None else rules.dealt_piece(piece)


def state_bytes(state: Snapshot, engine: Engine) -> bytes:
    """What `restore_state` hands the engine, which checks each game in it."""
    if isinstance(state, (GameState, VectorState)):
        return snapshot_bytes(engine, state)
    return own_states(engine, state).tobytes()
