from collections.abc import Sequence

from tetris_gym.rules import Rules

class Engine:
    rules: Rules
    feature_names: tuple[str, ...]
    kernel_name: str
    def __init__(self, rules: Rules, features: str | Sequence[str]) -> None: ...
