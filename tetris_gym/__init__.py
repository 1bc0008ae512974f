"""Tetris for reinforcement learning. Importing this package registers `StewTetris-v0` with Gymnasium."""

import importlib
from typing import TYPE_CHECKING, Any

import gymnasium

if TYPE_CHECKING:
    from tetris_gym.engine.game import KERNEL
    from tetris_gym.env import TetrisEnv
    from tetris_gym.rules import PIECES, Placement, Rules
    from tetris_gym.simulator import Afterstates, Rollouts, Shortlist, Simulator
    from tetris_gym.states import GameState, VectorState
    from tetris_gym.vector_env import TetrisVectorEnv

__all__ = [
    "KERNEL",
    "PIECES",
    "Afterstates",
    "GameState",
    "Placement",
    "Rollouts",
    "Rules",
    "Shortlist",
    "Simulator",
    "TetrisEnv",
    "TetrisVectorEnv",
    "VectorState",
]

# The engine checks order and arguments itself, and each wrapper would cost as much as a step.
gymnasium.register(
    "StewTetris-v0",
    entry_point="tetris_gym.env:TetrisEnv",
    vector_entry_point="tetris_gym.vector_env:TetrisVectorEnv",
    order_enforce=False,
    disable_env_checker=True,
)


def __getattr__(name: str) -> Any:
    """Load the public names on first use, which keeps registration as quick as importing Gymnasium."""
    if name in __all__:
        for module in ("rules", "states", "engine.game", "simulator", "env", "vector_env"):
            if (found := getattr(importlib.import_module(f"{__name__}.{module}"), name, None)) is not None:
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
