"""The values that a learner's settings may take. Each field's annotation states them, and one function checks all."""

import dataclasses
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import numpy as np

from regression.errors import Refusal
from tetris_gym.features import Features
from tetris_gym.players import name_of

PRECISION = 0.1  # by default, of the estimates that score a learner


@dataclass(frozen=True)
class Within:
    """The range of a number, as in `Annotated[int, Within(1, 100)]`. An end belongs to it unless it is `without`."""

    low: float
    high: float
    without: float | None = None

    def holds(self, value: Any, kind: type) -> bool:
        kinds = (int, np.integer) if kind is int else (int, float, np.integer, np.floating)
        is_number = isinstance(value, kinds) and not isinstance(value, bool)
        return is_number and self.low <= value <= self.high and value != self.without

    def describe(self, kind: type) -> str:
        if kind is int:
            return f"a whole number from {self.low:,} to {self.high:,}"
        exception = "" if self.without is None else f", other than {self.without:g}"
        return f"a number from {self.low:g} to {self.high:g}{exception}"


Share = Annotated[float, Within(0, 1)]


def describe_features(features: Features) -> str:
    """As they were given, with each function by its name."""
    listed = [features] if isinstance(features, str) or callable(features) else features
    return ",".join(name_of(one) if callable(one) else str(one) for one in listed)


def check_settings(settings: Any) -> None:
    """Refuse the first field of a dataclass that is outside its `Within`, is none of its `Literal`, or is no bool."""
    for field in dataclasses.fields(settings):
        value = getattr(settings, field.name)
        if wanted := _objection(field.type, value):
            raise Refusal(f"{field.name} must be {wanted}, not {value!r}")


def _objection(hint: Any, value: Any) -> str | None:
    """What the annotation asks for, if the value is not that."""
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is NoneType:
        return None if value is None else "None"
    if hint is bool:
        return None if value in (True, False) else "True or False"
    if origin is Literal:
        return None if value in arguments else f"one of {', '.join(map(str, arguments))}"
    if origin is Annotated and isinstance(arguments[1], Within):
        kind, within = arguments[:2]
        return None if within.holds(value, kind) else within.describe(kind)
    if origin in (Union, UnionType):
        objections = [_objection(alternative, value) for alternative in arguments]
        return None if None in objections else ", or ".join(filter(None, objections))
    return None
