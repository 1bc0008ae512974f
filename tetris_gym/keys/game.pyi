from tetris_gym.keys.rules import KeyRules
from tetris_gym.rules import Rules

class KeyEngine:
    rules: Rules
    key_rules: KeyRules
    def __init__(self, rules: Rules, key_rules: KeyRules) -> None: ...
