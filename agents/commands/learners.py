"""A learner's settings as options of a command."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from cyclopts import Parameter

from agents.commands.own_code import load_features
from agents.learner import Learner


def learner_options(kind: type[Learner], taken: Collection[str] = ()) -> Any:
    """The annotation that makes an option of each setting, but for those whose names are `taken` by other options."""
    hints, options = get_type_hints(kind, include_extras=True), []
    for setting in dataclasses.fields(kind):
        hint = _as_typed(hints[setting.name])
        if setting.init and hint is not None and setting.name not in taken:
            default = getattr(kind, setting.name, setting.default)
            if default is dataclasses.MISSING:
                options.append((setting.name, hint, dataclasses.field(default_factory=setting.default_factory)))
            else:
                options.append((setting.name, hint, dataclasses.field(default=default)))
    documented = next(base for base in kind.__mro__ if "Attributes:" in (base.__doc__ or "") or base is Learner)
    namespace = {"__doc__": documented.__doc__, "__module__": __name__}
    given = dataclasses.make_dataclass(kind.__name__, options, namespace=namespace, frozen=True, kw_only=True)
    return Annotated[given, Parameter(name="*", group="Learner")]


def _as_typed(hint: Any) -> Any:
    """The part of an annotation that can be typed. Text stands for functions and dicts, where it is allowed."""
    alternatives = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    if not any(map(_holds_code, alternatives)):
        return hint
    if str not in alternatives:
        return None
    return str | None if NoneType in alternatives else str


def _holds_code(hint: Any) -> bool:
    if (get_origin(hint) or hint) in (Callable, type, Mapping, dict):
        return True
    return get_origin(hint) is not Annotated and any(map(_holds_code, get_args(hint)))


def made_learner(kind: type[Learner], given: Any) -> Learner:
    """`given` is what the command parsed for `learner_options(kind)`."""
    settings = {} if given is None else dict(vars(given))
    if "__dataclass_fields__" not in vars(kind):  # a plain class may have an `__init__` of its own
        settings = {name: value for name, value in settings.items() if value != getattr(kind, name, None)}
    if isinstance(settings.get("features"), str):
        settings["features"] = load_features(settings["features"])
    return kind(**settings)
