"""`stew-tetris estimate`."""

import json as json_module
from typing import Annotated, Any

from cyclopts import Parameter

from agents.commands.options import NO_RULE_OPTIONS, RuleOptions
from agents.commands.policies import NO_POLICY_OPTIONS, PolicyArgument, PolicyOptions, chosen_policy
from agents.policies.files import load_policy
from agents.scoring import splitting
from agents.scoring.statistics import without_nan


def estimate(
    policy: Annotated[str, PolicyArgument],
    /,
    *,
    precision: float = 0.05,
    max_pieces: int = splitting.MAX_PIECES,
    danger: str = "auto",
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    json: Annotated[bool, Parameter(negative=())] = False,
    own: PolicyOptions = NO_POLICY_OPTIONS,
    rules: RuleOptions = NO_RULE_OPTIONS,
) -> None:
    """Estimate a policy's mean score, also where whole games would take years.

    Args:
        precision: Go on until the standard error is at most this share of the mean.
        max_pieces: Give up after this many pieces in all.
        danger: What to split the games by: height, a value network's name or file, or none. By default a network's
            own risk or else height, unless plain games are quicker.
        seed: Every random stream derives from it.
        jobs: Cores to use, by default all. The estimate does not depend on it.
        scheduler: The address of a Dask scheduler to run on.
        json: Print one JSON object.
    """
    player, chosen = chosen_policy(policy, own, rules)
    measure: Any = danger if danger in ("auto", "height", "none") else load_policy(danger)
    result = splitting.estimate(
        player,
        rules=chosen,
        precision=precision,
        seed=seed,
        max_pieces=max_pieces,
        danger=measure,
        jobs=jobs,
        scheduler=scheduler,
        progress=True,
    )
    if json:
        print(json_module.dumps(without_nan(result.summary())))
    else:
        print(f"{result}\n{result.pieces:,} pieces in {result.seconds:.2f} s")
