"""Policies by name, and policy files. A file is JSON, and loading one imports nothing.

A file may name a user's class or feature functions. They are looked up only in the code that the caller hands over.
"""

import dataclasses
import functools
import inspect
import json
import os
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from agents.policies.base import Default, Policy, changed_methods
from agents.policies.linear import PUBLISHED, published
from regression.errors import Refusal
from regression.storage import blaming, converted, read_json, to_json, write_json
from tetris_gym import Rules
from tetris_gym.features import Features, feature_list
from tetris_gym.players import name_of

Code = Sequence[ModuleType | Callable[..., Any] | Mapping[str, Any]]
Stored = dict[str, Any]

FORMAT, VERSION = "stew-policy", 3
KINDS = {
    "linear": "agents.policies.linear:LinearPolicy",
    "mlp": "agents.policies.mlp:MlpPolicy",
    "value": "agents.policies.value:ValuePolicy",
}
OWN = "own"  # the kind of a user's class, and the mark of a user's feature
SHIPPED = {
    name: Path(__file__).parents[1] / "weights" / f"{name}.json"
    for name in ("value", "value-v1", "value-10x20", "value-sz")
}
NAMES = (*PUBLISHED, *SHIPPED, "optimal")


def load_policy(source: str | os.PathLike[str], code: Code = ()) -> Policy:
    """Load a built-in policy or a saved one. No code is imported or run from the file.

    Args:
        source: A policy file, a folder that `train` wrote, or a name. The linear policies are `bcts`, `dellacherie`,
            `dt10`, `dt20` and `equal-weights`, and the networks `value`, `value-v1`, `value-10x20` and `value-sz`.
            `optimal` plays best on a board that `solve` takes.
        code: The class and the feature functions of yours that the file needs, or the modules that define them.
            A dict gives them by name, as a lambda must be: `{"feature_8": function}`.

    Returns:
        The policy, with the rules that it was made for.

    Examples:
        >>> from agents import load_policy
        >>> load_policy("dellacherie").weights.tolist()
        [-1.0, -4.0, -1.0, -1.0, -1.0, 1.0]
    """
    name = source.lower() if isinstance(source, str) else None
    if name in PUBLISHED:
        return published(name)
    if name == "optimal":
        from agents.policies.optimal import OptimalPolicy

        return OptimalPolicy()
    path = SHIPPED.get(name or "", Path(source))
    if not path.exists():
        raise Refusal(f"{str(source)!r} is neither a file, a folder nor a built-in policy ({', '.join(NAMES)})")
    if (path / "curve.csv").exists() and not (path / "policy.json").exists():
        raise Refusal(f"{path} holds no policy: a learner's own is saved only if it has `to_json` and `from_json`")
    path = path / "policy.json" if path.is_dir() else path
    stored = read_json(path, FORMAT, VERSION)
    if missing := missing_code(stored, code):
        raise Refusal(
            f"{path} needs your own {' and '.join(missing):.200}: name the Python file with --code, or give"
            " load_policy the classes and functions as code=[...]"
        )
    with blaming(path):
        return decode_policy(stored, code)


def save_policy(policy: Policy, path: str | os.PathLike[str]) -> None:
    """Write a policy to a JSON file, which `load_policy` reads.

    Args:
        policy: A class of your own needs `to_json` and `from_json`.
        path: The file to write.
    """
    write_policy(encode_policy(policy), path)


def write_policy(stored: Stored, path: str | os.PathLike[str]) -> None:
    """With the lowest version whose readers know all its fields. An earlier reader would misread it."""
    write_json(path, FORMAT, stored, 3 if "scrolling" in stored else 2 if "foresight" in stored else 1)


def why_unsavable(policy: Any) -> str | None:
    """A policy that would play otherwise once it is loaded is not saved."""
    if not isinstance(policy, Policy):
        return "only a Policy with `to_json` and `from_json` can"
    if _saves_itself(policy):
        return None
    if getattr(policy, "kind", None) not in KINDS:
        return "it has no `to_json` and `from_json`"
    if changed := changed_methods(policy, pkgutil.resolve_name(KINDS[policy.kind])):
        return f"a {policy.kind} policy's file would lose its own {' and '.join(changed)}"
    return None


def _saves_itself(policy: Policy) -> bool:
    """Whether its `to_json` is a user's."""
    ours = pkgutil.resolve_name(KINDS[policy.kind]) if getattr(policy, "kind", None) in KINDS else Policy
    return type(policy).to_json is not ours.to_json


def encode_policy(policy: Policy) -> Stored:
    """The fields of its file. They are a copy, which further learning leaves alone."""
    if objection := why_unsavable(policy):
        raise Refusal(f"a {type(policy).__name__} cannot be saved: {objection}")
    fields, rules = _by_name(policy.to_json()), dataclasses.asdict(policy.rules)
    if _saves_itself(policy):
        return {"kind": OWN, "rules": rules, "class": type(policy).__name__, "state": json.loads(to_json(fields))}
    return {"kind": policy.kind, "rules": rules, **fields}


def _by_name(fields: Stored) -> Stored:
    """With each function among the `features` as {"own": its name}."""
    if not isinstance(fields, dict):
        raise Refusal(f"a policy's `to_json` must return a dict, not a {type(fields).__name__}")
    if not isinstance(fields.get("features"), list | tuple):
        return fields
    listed = enumerate(fields["features"])
    return fields | {"features": [{OWN: _stored_name(one, at)} if callable(one) else one for at, one in listed]}


def _stored_name(function: Any, column: int) -> str:
    """A lambda, a partial or an object goes by its column, so that nothing else is taken for it."""
    name = getattr(function, "__name__", "")
    return name if name.isidentifier() else f"feature_{column}"


def features_as_code(features: Features, rules: Rules) -> dict[str, Any]:
    """The functions among them, under the names that a policy's file gives them."""
    listed = enumerate(feature_list(features, rules.width))
    return {_stored_name(one, column): one for column, one in listed if callable(one)}


def _state(stored: Stored) -> Any:
    return stored.get("state") if stored.get("kind") == OWN else stored


def _own_features(state: Any) -> dict[int, str]:
    """The names of the user's functions among a file's features, by their places."""
    features = state.get("features") if isinstance(state, dict) else None
    listed = enumerate(features if isinstance(features, list) else ())
    return {place: str(one[OWN]) for place, one in listed if isinstance(one, dict) and OWN in one}


def _definitions(code: Code) -> dict[str, Any]:
    """What a file may name. Of a module that is what it defines, and not what it imports."""
    found: dict[str, Any] = {}
    for source in code if isinstance(code, list | tuple) else [code]:
        if isinstance(source, ModuleType):
            for name, member in vars(source).items():
                made_by = member.func if isinstance(member, functools.partial) else member
                if callable(member) and getattr(made_by, "__module__", None) == source.__name__:
                    found[name] = member
        elif isinstance(source, Mapping):
            found |= source
        elif callable(source):
            found[name_of(source)] = source
        else:
            raise Refusal(f"code must list classes, functions or modules, not {source!r:.60}")
    return found


def missing_code(stored: Stored, code: Code) -> list[str]:
    """The names of the user's class and features that a stored policy needs, and that `code` lacks."""
    needed = [str(stored.get("class"))] if stored.get("kind") == OWN else []
    needed += _own_features(_state(stored)).values()
    return [name for name in needed if name not in _definitions(code)]


def stored_rules(stored: Any) -> Rules:
    """Rules from a file. One that an older file lacks has its default."""
    given = converted(stored, dict[str, Any])
    if unknown := given.keys() - {field.name for field in dataclasses.fields(Rules)}:
        raise Refusal(f"it has the rule {min(unknown)!r:.60}, which is misspelt or needs a newer stew-tetris")
    if missing := {"width", "height"} - given.keys():  # every release has stored the board's size
        raise Refusal(f"it lacks the field {min(missing)!r}")
    return Rules(**given)


def decode_policy(stored: Stored, code: Code = ()) -> Policy:
    """`code` must have all that it needs."""
    try:
        if stored["kind"] not in (*KINDS, OWN):
            raise Refusal(f"its kind is {stored['kind']!r:.60}, which is none of {', '.join(KINDS)}, {OWN}")
        rules, state = stored_rules(stored["rules"]), _state(stored)
        if own := _own_features(state):
            functions = {place: _definitions(code)[name] for place, name in own.items()}
            state = state | {"features": [functions.get(place, one) for place, one in enumerate(state["features"])]}
        if stored["kind"] != OWN:
            return pkgutil.resolve_name(KINDS[stored["kind"]]).from_json(state, rules)
    except KeyError as error:
        raise Refusal(f"it lacks the field {error}") from error
    except (TypeError, OverflowError) as error:
        raise Refusal(f"a field has the wrong type ({error})") from error
    kind = _definitions(code)[str(stored.get("class"))]
    if not (isinstance(kind, type) and issubclass(kind, Policy) and isinstance(state, dict)):
        raise Refusal(f"{name_of(kind)} is no subclass of Policy, or its state is no object")
    policy = kind.from_json(state, rules)
    if isinstance(inspect.getattr_static(policy, "rules"), Default):
        object.__setattr__(policy, "rules", rules)
    return policy
