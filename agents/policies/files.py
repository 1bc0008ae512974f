"""Policies by name, and policy files. A file is JSON, so loading one runs no code."""

import dataclasses
import os
import pkgutil
from pathlib import Path
from typing import Any

from agents.policies.base import Policy, changed_methods
from agents.policies.linear import PUBLISHED, published
from regression.errors import Refusal
from regression.storage import blaming, converted, read_json, write_json
from tetris_gym import Rules

FORMAT, VERSION = "stew-policy", 2
KINDS = {
    "linear": "agents.policies.linear:LinearPolicy",
    "mlp": "agents.policies.mlp:MlpPolicy",
    "value": "agents.policies.value:ValuePolicy",
}
SHIPPED = {
    name: Path(__file__).parents[1] / "weights" / f"{name}.json" for name in ("value", "value-v1", "value-10x20")
}
NAMES = (*PUBLISHED, *SHIPPED, "optimal")


def load_policy(source: str | os.PathLike[str]) -> Policy:
    """A built-in policy by name, a policy file, or the policy.json of a folder that `train` wrote."""
    name = source.lower() if isinstance(source, str) else None
    if name in PUBLISHED:
        return published(name)
    if name == "optimal":
        from agents.policies.optimal import OptimalPolicy

        return OptimalPolicy()
    path = SHIPPED.get(name or "", Path(source))
    if not path.exists():
        raise Refusal(f"{str(source)!r} is neither a file, a folder nor a built-in policy ({', '.join(NAMES)})")
    path = path / "policy.json" if path.is_dir() else path
    stored = read_json(path, FORMAT, VERSION)
    with blaming(path):
        return decode_policy(stored)


def save_policy(policy: Policy, path: str | os.PathLike[str]) -> None:
    fields = encode_policy(policy)
    # Only foresight needs version 2: a reader of version 1 would ignore it, and play otherwise.
    write_json(path, FORMAT, fields, VERSION if "foresight" in fields else 1)


def encode_policy(policy: Policy) -> dict[str, Any]:
    """Refuses a policy that would play otherwise once it is loaded."""
    name, kind = type(policy).__name__, getattr(policy, "kind", None)
    if not isinstance(policy, Policy) or kind not in KINDS:
        raise Refusal(f"a {name} cannot be saved: the kinds of policy that can are {', '.join(KINDS)}")
    if changed := changed_methods(policy, pkgutil.resolve_name(KINDS[kind])):
        raise Refusal(f"a {name} cannot be saved: a {kind} policy's file would lose its own {' and '.join(changed)}")
    fields = policy.to_json()
    return {"kind": policy.kind, "rules": dataclasses.asdict(policy.rules), **fields}


def stored_rules(stored: Any) -> Rules:
    """Rules from a file. One that an older file lacks has its default."""
    given = converted(stored, dict[str, Any])
    if unknown := given.keys() - {field.name for field in dataclasses.fields(Rules)}:
        raise Refusal(f"it has the rule {min(unknown)!r:.60}, which is misspelt or needs a newer stew-tetris")
    if missing := {"width", "height"} - given.keys():  # every release has stored the board's size
        raise Refusal(f"it lacks the field {min(missing)!r}")
    return Rules(**given)


def decode_policy(stored: dict[str, Any]) -> Policy:
    try:
        if stored["kind"] not in tuple(KINDS):
            raise Refusal(f"its kind is {stored['kind']!r:.60}, which is none of {', '.join(KINDS)}")
        rules = stored_rules(stored["rules"])
        return pkgutil.resolve_name(KINDS[stored["kind"]]).from_json(stored, rules)
    except KeyError as error:
        raise Refusal(f"it lacks the field {error}") from error
    except (TypeError, OverflowError) as error:
        raise Refusal(f"a field has the wrong type ({error})") from error
