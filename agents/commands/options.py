"""Options that several subcommands share."""

import dataclasses
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from tetris_gym.rules import Rules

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


# Every field of `Rules`, with None for one that was not given.
GivenRules: Any = dataclasses.make_dataclass(
    "GivenRules",
    [
        (field.name, Annotated[_typed_as(field), Parameter(show_default=False)], None)
        for field in dataclasses.fields(Rules)
    ],
    namespace={"__doc__": Rules.__doc__, "__module__": __name__},
    frozen=True,
    kw_only=True,
)
_RULES_GROUP = Group("Rules", help=f"By default a saved policy's, or else {Rules()}.")
RuleOptions = Annotated[GivenRules, Parameter(name="*", group=_RULES_GROUP)]


def chosen_rules(given: RuleOptions, defaults: Rules) -> Rules:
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


NO_RULE_OPTIONS, NO_RUN_OPTIONS = GivenRules(), RunOptions()
