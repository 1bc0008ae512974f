"""Tetris for reinforcement learning. Importing this package registers `StewTetris-v0` and `StewTetrisKeys-v0`."""

import gymnasium
import lazy_loader

# The names in __init__.pyi load on first use, which keeps registration as quick as importing Gymnasium.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# The engine checks order and arguments itself, and each wrapper would cost as much as a step.
gymnasium.register(
    "StewTetris-v0",
    entry_point="tetris_gym.env:TetrisEnv",
    vector_entry_point="tetris_gym.vector_env:TetrisVectorEnv",
    order_enforce=False,
    disable_env_checker=True,
)
gymnasium.register(
    "StewTetrisKeys-v0",
    entry_point="tetris_gym.keys.env:KeysEnv",
    vector_entry_point="tetris_gym.keys.vector_env:KeysVectorEnv",
    order_enforce=False,
    disable_env_checker=True,
)
