"""The policy that a command is given."""

from dataclasses import dataclass
from typing import Any

from cyclopts import Parameter

from agents.commands.options import RuleOptions, chosen_rules
from agents.commands.own_code import load_features, load_module, load_named, names_code
from agents.policies.base import Policy
from agents.policies.files import NAMES, load_policy
from agents.policies.function import FunctionPolicy
from agents.policies.keys import pressing_keys
from regression.errors import Refusal
from tetris_gym import Rules
from tetris_gym.keys.rules import DEFAULT_RULES, KeyRules
from tetris_gym.players import Calling

PolicyArgument = Parameter(
    help=f"{', '.join(NAMES)}; a file or folder that train wrote; or your own function or Policy, as mine.py:NAME."
)


@Parameter(name="*", group="Your own policy", negative="")
@dataclass(frozen=True, kw_only=True)
class PolicyOptions:
    """
    Attributes:
        features: Those that a function observes, such as dt or bcts,mine.py:bumps. By default bcts.
        observation: Which of the environment's observations a function gets. By default the usual one.
        code: The Python file or module with the class or the features that a saved policy needs.
    """

    features: str | None = None
    observation: str | None = None
    code: tuple[str, ...] = ()


NO_POLICY_OPTIONS = PolicyOptions()


def chosen_policy(
    text: str, options: PolicyOptions, given: RuleOptions, keys: KeyRules | None = None
) -> tuple[Policy, Rules]:
    """The policy, and the rules to play by."""
    found: Any
    if names_code(text):
        found = load_named(text, Policy)
    else:
        found = load_policy(text, [load_module(source) for source in options.code])
    if isinstance(found, type) and issubclass(found, Policy):
        with Calling("class", f"{found.__name__}, called without arguments"):
            found = found()
    if isinstance(found, Policy):
        if options.features or options.observation:
            raise Refusal(f"features and observation are for a function, and {text} brings its own")
        return found, chosen_rules(given, found.rules if keys is None else DEFAULT_RULES)
    if keys is not None:
        if options.features:
            raise Refusal("a function that presses keys observes no features")
        return pressing_keys(found, options.observation), chosen_rules(given, DEFAULT_RULES)
    rules = chosen_rules(given, Rules())
    features = load_features(options.features or "bcts")
    return FunctionPolicy(found, rules, features, options.observation or "features"), rules
