"""Players of the game by key presses."""

from typing import Any, NoReturn

from agents.policies.base import Policy
from agents.policies.function import PolicyFunction, check_function
from regression.errors import Refusal
from tetris_gym import Rules
from tetris_gym.keys.bridge import Bridge
from tetris_gym.keys.rules import DEFAULT_RULES, KeyRules
from tetris_gym.players import name_of


class KeyPolicy(Policy):
    """A `Policy` made of a function from a batch of `StewTetrisKeys-v0`'s observations to a key for each.

    Only `evaluate`, `train` and `compare` take it. No key is masked.

    Args:
        function: If it has a parameter named `games`, that gets the batch's `GameRows`.
        observation: Which of that environment's observations it gets.

    Examples:
        >>> from agents import KeyPolicy, evaluate
        >>> from tetris_gym.keys import Key
        >>> always_drop = KeyPolicy(lambda images: [Key.DROP] * len(images), observation="image")
        >>> evaluate(always_drop, games=10).mean_lines
        0.0
    """

    rules = DEFAULT_RULES

    def __init__(self, function: PolicyFunction, observation: str = "flat") -> None:
        check_function(function)
        self.function, self.observation = function, observation

    def actions(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise Refusal(
            f"{name_of(self.function)} presses keys, so only `evaluate`, `train` and `compare` take it, with --keys"
            " (keys=True in Python)"
        )

    simulator = actions


def pressing_keys(policy: Policy | PolicyFunction, observation: str | None) -> Policy:
    """A `Policy` as it is, or a function as one that presses keys."""
    return policy if isinstance(policy, Policy) else KeyPolicy(policy, observation or "flat")


def key_player(policy: Policy, rules: Rules, keys: KeyRules) -> KeyPolicy:
    """A policy that makes placements plays through the bridge."""
    if not isinstance(policy, KeyPolicy):
        return KeyPolicy(Bridge(policy, rules, keys))
    bridge = policy.function
    if isinstance(bridge, Bridge) and (bridge.rules, bridge.key_rules) != (rules, keys):
        raise Refusal(f"the bridge was made for other rules ({bridge.rules}, {bridge.key_rules}), not {rules}, {keys}")
    return policy
