"""Options that several subcommands share."""

import dataclasses
from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import Parameter

from tetris_gym.rules import Overflow, Randomizer, Rules

Fresh = Annotated[bool, Parameter(negative=(), help="Remove the results in --out, and start again.")]


@Parameter(name="*", group="Rules")
@dataclass(frozen=True, kw_only=True)
class RuleOptions:
    """
    Attributes:
        width: Columns of the board, 4 to 16. By default 10, or a saved policy's.
        height: Rows of the board, 4 to 50. By default 10, or a saved policy's.
        randomizer: Independent pieces (uniform, the default), or shuffled sets of all seven.
        overflow: A piece that sticks out loses before full rows vanish (the default), or only after.
    """

    width: int | None = None
    height: int | None = None
    randomizer: Randomizer | None = None
    overflow: Overflow | None = None

    def over(self, defaults: Rules) -> Rules:
        given = {name: value for name, value in dataclasses.asdict(self).items() if value is not None}
        return dataclasses.replace(defaults, **given)


@Parameter(name="*", group="Running", negative="")
@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """
    Attributes:
        seed: Every random stream derives from it.
        max_pieces: Stop each scoring game after this many pieces.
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


NO_RULE_OPTIONS, NO_RUN_OPTIONS = RuleOptions(), RunOptions()
