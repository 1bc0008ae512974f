import numpy as np

from tetris_gym.features import Feature, Features
from tetris_gym.rules import Rules

class Engine:
    rules: Rules
    feature_names: tuple[str, ...]
    features: tuple[Feature, ...]
    own_features: tuple[tuple[int, str, Feature], ...]
    kernel_name: str
    state_dtype: np.dtype[np.void]
    def __init__(self, rules: Rules, features: Features) -> None: ...

def shared_engine(rules: Rules, features: Features) -> Engine: ...
def bare_engine(rules: Rules) -> Engine: ...
