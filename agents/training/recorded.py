"""A learner's settings as its folder records them, and the user's code among them."""

import dataclasses
import functools
import sys
from collections.abc import Mapping
from typing import Any

from agents.learner import Learner
from agents.policies.files import Code, features_as_code
from tetris_gym import Rules
from tetris_gym.players import name_of


def code_of(learner: Learner, rules: Rules) -> Code:
    """Where to look for the class and the features that its stored policies name."""
    homes = [sys.modules[kind.__module__] for kind in reversed(type(learner).__mro__) if kind.__module__ in sys.modules]
    features = getattr(learner, "features", ())
    if callable(features) or (isinstance(features, list | tuple) and any(map(callable, features))):
        return [*homes, features_as_code(features, rules)]
    return homes


class Recorded:
    """`settings` has each function or class by its name, and `functions` has those themselves."""

    def __init__(self, learner: Learner) -> None:
        self.functions: list[Any] = []
        given = {field.name: getattr(learner, field.name) for field in dataclasses.fields(learner)}
        if "__dataclass_fields__" not in vars(type(learner)):  # a plain class keeps its settings as it likes
            given |= vars(learner)
        self.settings: dict[str, Any] = self._plain(given)

    def _plain(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {self._plain(key): self._plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._plain(item) for item in value]
        if callable(value):
            self.functions.append(value)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return {field.name: self._plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
        if not callable(value):
            return value
        if hasattr(value, "__name__") or isinstance(value, functools.partial):  # all of which is in the fingerprint
            return f"{name_of(value)}()"
        return {name_of(value): self._plain(getattr(value, "__dict__", {}))}
