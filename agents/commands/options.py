"""Options that several subcommands share."""

import dataclasses
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from cyclopts import Group, Parameter

from regression.errors import Refusal
from tetris_gym.keys.rules import DEFAULT_RULES, KeyRules
from tetris_gym.rules import Rules

AnyRules = TypeVar("AnyRules", Rules, KeyRules)

Fresh = Annotated[bool, Parameter(negative=(), help="Remove the results in --out, and start again.")]
TensorBoard = Annotated[
    bool, Parameter(negative=(), help="Also write scores and losses for TensorBoard, which needs that extra.")
]
ScoreOption = Annotated[
    Literal["games", "estimate"] | None,
    Parameter(help="How policies are scored. By default by games, unless they would take hours and have no cap."),
]
PrecisionOption = Annotated[float, Parameter(help="Of each estimate: its standard error over its mean.")]


def _typed_as(rule: "dataclasses.Field[Any]") -> Any:
    """A rule with a check of its own reads text."""
    return str if "check" in rule.metadata else rule.type


def _options_for(rules: type) -> Any:
    """A dataclass with every field of `rules`, and None for one that was not given."""
    typed = [(field.name, _typed_as(field)) for field in dataclasses.fields(rules)]
    options = [(name, Annotated[hint, Parameter(show_default=False)], None) for name, hint in typed]
    namespace = {"__doc__": rules.__doc__, "__module__": __name__}
    return dataclasses.make_dataclass(f"Given{rules.__name__}", options, namespace=namespace, frozen=True, kw_only=True)


GivenRules: Any = _options_for(Rules)
GivenKeyRules: Any = _options_for(KeyRules)
_RULES_GROUP = Group("Rules", help=f"By default a saved policy's, or else {Rules()}.")
_KEYS_GROUP = Group("Key presses", help=f"The rules are then by default {DEFAULT_RULES}, {KeyRules()}.")
RuleOptions = Annotated[GivenRules, Parameter(name="*", group=_RULES_GROUP)]


@Parameter(name="*", group=_KEYS_GROUP, negative="")
@dataclass(frozen=True, kw_only=True)
class KeyOptions:
    """
    Attributes:
        keys: Score by key presses. A function presses them, and any other policy plays through the bridge.
        max_steps: Stop each such game after this many steps, by default 10,000.
    """

    keys: bool = False
    max_steps: int | None = None
    key_rules: Annotated[GivenKeyRules, Parameter(name="*")] = GivenKeyRules()  # noqa: RUF009

    def chosen(self) -> KeyRules | None:
        given = {name: value for name, value in vars(self.key_rules).items() if value is not None}
        if given and not self.keys:
            raise Refusal(f"--{min(given).replace('_', '-')} is a rule of the game by key presses: give --keys too")
        return KeyRules(**given) if self.keys else None

    def keywords(self) -> dict[str, Any]:
        return {"keys": self.chosen(), "max_steps": self.max_steps}


def chosen_rules(given: Any, defaults: AnyRules) -> AnyRules:
    return dataclasses.replace(defaults, **{name: value for name, value in vars(given).items() if value is not None})


@Parameter(name="*", group="Running", negative="")
@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """
    Attributes:
        seed: Every random stream derives from it.
        max_pieces: Stop each scoring game, or each estimate, after this many pieces.
        jobs: Cores to use, by default all. Scores do not depend on it.
        scheduler: The address of a Dask scheduler to run on.
        json: Print one JSON object.
    """

    seed: int = 0
    max_pieces: int | None = None
    jobs: int | None = None
    scheduler: str | None = None
    json: bool = False

    def keywords(self) -> dict[str, Any]:
        return {"seed": self.seed, "max_pieces": self.max_pieces, "jobs": self.jobs, "scheduler": self.scheduler}


NO_RULE_OPTIONS, NO_KEY_OPTIONS, NO_RUN_OPTIONS = GivenRules(), KeyOptions(), RunOptions()
