"""Which game a score is from: placements under `Rules`, or key presses under those and `KeyRules`."""

import dataclasses
from typing import Any

from regression.errors import Refusal
from tetris_gym import Rules
from tetris_gym.keys.rules import DEFAULT_RULES, KeyRules

MAX_STEPS = 10_000  # of a scoring game by keys, by default. A good player would go on for years


def key_rules(keys: KeyRules | bool | None) -> KeyRules | None:
    """True stands for the defaults, and None for the game of placements."""
    if keys is None or isinstance(keys, KeyRules):
        return keys
    if not isinstance(keys, bool):
        raise Refusal(f"keys must be True, or a tetris_gym.keys.KeyRules, not {keys!r:.60}")
    return KeyRules() if keys else None


def default_rules(keys: KeyRules | None) -> Rules:
    return Rules() if keys is None else DEFAULT_RULES


def label(rules: Rules, keys: KeyRules | None) -> str:
    return str(rules) if keys is None else f"{rules}, by keys, {keys}"


def as_json(rules: Rules, keys: KeyRules | None) -> dict[str, Any]:
    return {"rules": dataclasses.asdict(rules)} | ({} if keys is None else {"keys": dataclasses.asdict(keys)})


def step_limit(keys: KeyRules | None, max_steps: int | None) -> int | None:
    """A game by keys always has one, and a game of placements never."""
    if keys is not None:
        return MAX_STEPS if max_steps is None else max_steps
    if max_steps is not None:
        raise Refusal("max_steps is for the game by key presses: give --keys (keys=True), or max_pieces")
    return None
