"""What the single and the vector environment share: spaces, seeds, reset options and the checks on snapshots."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from tetris_gym.engine.game import Engine
from tetris_gym.errors import Refusal
from tetris_gym.features import upper_bounds
from tetris_gym.rules import Rules, piece_index, whole_number
from tetris_gym.states import GameState, States, VectorState, as_states, pack_boards

Snapshot = GameState | VectorState | States | np.void  # from `clone_state`, or from the simulator


def observation_space(engine: Engine, observation: str) -> spaces.Space[Any]:
    rules = engine.rules
    if observation == "features":
        high = np.tile(upper_bounds(engine.feature_names, rules), (rules.actions, 1))
        return spaces.Box(np.zeros_like(high), high, dtype=np.float32)
    if observation == "board":
        board = spaces.Box(0, 1, (rules.height, rules.width), np.uint8)
        return spaces.Dict({"board": board, "piece": spaces.Discrete(7)})
    return spaces.Box(0, 1, (rules.actions, rules.height, rules.width), np.uint8)


def checked_render_mode(mode: str | None, modes: list[str]) -> str | None:
    if mode is not None and mode not in modes:
        raise Refusal(f"render_mode must be None or one of {', '.join(modes)}, not {mode!r}")
    return mode


def engine_seed(seed: object) -> int:
    """Check a user's seed, and fold one of more than 64 bits into that many."""
    if type(seed) is int and 0 <= seed < 1 << 64:
        return seed
    if isinstance(seed, int) and seed >= 1 << 64:
        return int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])
    return whole_number("seed", seed, 0, (1 << 64) - 1)


def seed_from(generator: np.random.Generator) -> int:
    """The seed for a generator that a user sets. One that is fresh from seed s stands for s, as in `reset(seed=s)`."""
    state, made_from = generator.bit_generator.state, getattr(generator.bit_generator.seed_seq, "entropy", None)
    drawn = int(generator.integers(1 << 63))  # in either case, so that two environments can share one generator
    if isinstance(made_from, int) and state == np.random.PCG64(made_from).state:
        return made_from
    return drawn


def starting_position(options: Mapping[str, Any] | None, rules: Rules) -> tuple[bytes | None, int]:
    """Read the options of `reset`: the board as the bytes of a state or None, and the piece or -1."""
    if not options:
        return None, -1
    if unknown := set(options) - {"board", "piece"}:
        raise Refusal(f"unknown reset option {unknown.pop()!r}; the options are 'board' and 'piece'")
    board, piece = options.get("board"), options.get("piece")
    position = None if board is None else pack_boards([board], rules).tobytes()
    return position, -1 if piece is None else piece_index(piece)


def state_bytes(state: Snapshot, rules: Rules) -> bytes:
    """What `restore_state` hands the engine, which checks each game in it."""
    if not isinstance(state, GameState | VectorState):
        return as_states(state, rules).tobytes()
    if type(state.data) is not bytes:
        raise Refusal(f"the state is damaged: its data are a {type(state.data).__name__}, not bytes")
    if state.rules is not rules and state.rules != rules:
        raise Refusal(f"the state comes from a game with other rules ({state.rules}), not from these ({rules})")
    return state.data
