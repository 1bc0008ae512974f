"""The agents that `compare` is given: learners with their settings, fixed policies, and curves."""

import dataclasses
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from cyclopts import App, CycloptsError

from agents.commands.learners import learner_options, made_learner
from agents.commands.options import NO_RULE_OPTIONS
from agents.commands.own_code import load_named, names_code
from agents.commands.policies import PolicyOptions, chosen_policy
from agents.learner import Learner
from agents.learners import LEARNERS, learner_class
from agents.policies.base import Policy
from agents.policies.files import NAMES
from agents.reports.curves import Curve, read_curve
from regression.errors import Refusal, is_refusal
from regression.tables.format import TableFormat
from regression.terminal import refuse_fractions
from tetris_gym import Rules
from tetris_gym.keys.rules import KeyRules

_POLICY = "policy:"  # before a name that would otherwise be a learner's or a curve's
_SETTINGS = re.compile(r":(?=[\w-]+=)")
# A comma ends a setting only before another name=. Lists of features, and of directions such as holes=-, have them too.
_NEXT_SETTING = re.compile(r",\s*(?=[\w-]+=(?![+-]1?(?:,|$))(?!(?<!directions=)learned(?:,|$)))")


def chosen_agent(
    text: str, shared: dict[str, Any], rules: Rules, keys: KeyRules | None, table: TableFormat
) -> tuple[str, Learner | Policy | Curve]:
    """The label and the agent that an argument stands for. `shared` are settings for each agent that has them."""
    name, _, settings = text.partition(":")
    if name in LEARNERS:
        return _learner(text, learner_class(name), settings, shared)
    name, settings = (text, "") if Path(text).exists() else [*_SETTINGS.split(text, 1), ""][:2]
    suffix = Path(name).suffix.lower()
    if name.startswith(_POLICY) or suffix == ".json" or (name.lower() in NAMES and not Path(name).exists()):
        return _policy(text, name.removeprefix(_POLICY), settings, rules, keys)
    if names_code(name):
        found = load_named(name, Learner, Policy)
        if isinstance(found, type) and issubclass(found, Learner):
            return _learner(text, found, settings, shared)
        if isinstance(found, Learner):
            return _given(text, settings, ()).get("label", text), found
        observes_features = keys is None and not isinstance(found, Policy | type)  # a plain function
        return _policy(text, name, settings, rules, keys, shared.get("features") if observes_features else None)
    if Path(name).exists() or suffix in (".csv", ".xlsx"):
        return _given(text, settings, ()).get("label", text), read_curve(name, rules, table, keys)
    raise Refusal(
        f"unknown agent {name!r}; give a learner ({', '.join(LEARNERS)}), a policy ({', '.join(NAMES)}), your own"
        " as mine.py:NAME, or a curve's file"
    )


def _given(text: str, settings: str, names: Collection[str]) -> dict[str, str]:
    allowed, given = sorted({*names, "label"}), {}
    for setting in filter(None, _NEXT_SETTING.split(settings)):
        key, equals, value = setting.partition("=")
        if not equals or key.replace("-", "_") not in allowed:
            raise Refusal(f"{text}: {setting!r} is not name=value with one of {', '.join(allowed)}")
        given[key.replace("-", "_")] = value
    return given


def _policy(
    text: str, name: str, settings: str, rules: Rules, keys: KeyRules | None, features: str | None = None
) -> tuple[str, Policy]:
    given = _given(text, settings, ("features", "observation", "code"))
    code = tuple(given["code"].split(",")) if "code" in given else ()
    options = PolicyOptions(features=given.get("features", features), observation=given.get("observation"), code=code)
    policy, _ = chosen_policy(name, options, dataclasses.replace(NO_RULE_OPTIONS, **vars(rules)), keys)
    return given.get("label", text), policy


def _learner(text: str, kind: type[Learner], settings: str, shared: dict[str, Any]) -> tuple[str, Learner]:
    fields = {field.name for field in dataclasses.fields(kind)}
    given = {key: value for key, value in shared.items() if key in fields} | _given(text, settings, fields)

    def parse(*, learner: learner_options(kind) = None) -> Learner:  # type: ignore[valid-type]
        return made_learner(kind, learner)

    label = given.pop("label", text)
    tokens = [f"--{key.replace('_', '-')}={value}" for key, value in given.items()]
    try:
        parser = App(default_command=parse, result_action="return_value", config=refuse_fractions)
        return label, parser(tokens, exit_on_error=False, print_error=False)
    except Exception as error:
        if hasattr(error, "__notes__") or not (isinstance(error, CycloptsError) or is_refusal(error)):
            raise
        raise Refusal(f"{text}: {error}") from error
