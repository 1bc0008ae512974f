"""The observation spaces of the game by key presses."""

from typing import Any

import numpy as np
from gymnasium import spaces

from tetris_gym.keys.episodes import observation_parts
from tetris_gym.keys.game import KeyEngine
from tetris_gym.keys.rules import counter_limits

_FALLING_CELL = 2


def observation_space(engine: KeyEngine, observation: str) -> spaces.Space[Any]:
    parts = observation_parts(engine, observation)
    named = {name: _space(engine, name, shape) for name, (shape, _) in parts.items()}
    return spaces.Dict(named) if len(named) > 1 else named[observation]


def _space(engine: KeyEngine, part: str, shape: tuple[int, ...]) -> spaces.Space[Any]:
    rules = engine.rules
    if part == "flat":
        high = np.ones(shape, np.uint8)
        high[: rules.height * rules.width] = _FALLING_CELL
        return spaces.Box(0, high, shape, np.uint8)
    if part == "counters":
        limits = list(counter_limits(rules, engine.key_rules).values())
        return spaces.Box(0, np.maximum(limits, 1), shape, np.int32)  # the checker warns of equal bounds
    if part == "queue":
        return spaces.MultiDiscrete(np.full(shape, 7))
    if not shape:
        return spaces.Discrete({"piece": 7, "held": 8, "rotation": 4, "column": rules.width}[part])
    return spaces.Box(0, 255 if part == "image" else _FALLING_CELL, shape, np.uint8)
