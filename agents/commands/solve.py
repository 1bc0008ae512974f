"""`stew-tetris solve`."""

import json as json_module
from typing import Annotated

from cyclopts import Parameter

from agents.commands.options import NO_RULE_OPTIONS, RuleOptions, chosen_rules
from agents.policies.files import load_policy
from agents.scoring import exact
from tetris_gym import Rules


def solve(
    policy: str = "optimal",
    /,
    *,
    json: Annotated[bool, Parameter(negative=())] = False,
    rules: RuleOptions = NO_RULE_OPTIONS,
) -> None:
    """Compute the exact mean score on a board of at most 25 cells, with uniform pieces.

    Args:
        policy: The name of a built-in policy, or a file or folder that train wrote. By default the best possible play.
        json: Print one JSON object.
    """
    player = None if policy.lower() == "optimal" else load_policy(policy)
    result = exact.solve(player, rules=chosen_rules(rules, Rules() if player is None else player.rules), progress=True)
    print(json_module.dumps(result.summary()) if json else result)
