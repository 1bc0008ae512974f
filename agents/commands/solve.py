"""`stew-tetris solve`."""

import json as json_module
from typing import Annotated

from cyclopts import Parameter

from agents.commands.options import NO_RULE_OPTIONS, RuleOptions
from agents.commands.policies import NO_POLICY_OPTIONS, PolicyArgument, PolicyOptions, chosen_policy


def solve(
    policy: Annotated[str, PolicyArgument] = "optimal",
    /,
    *,
    json: Annotated[bool, Parameter(negative=())] = False,
    own: PolicyOptions = NO_POLICY_OPTIONS,
    rules: RuleOptions = NO_RULE_OPTIONS,
) -> None:
    """Compute the exact mean score on a board of at most 25 cells, with uniform pieces.

    Args:
        json: Print one JSON object.
    """
    from agents.scoring import exact  # which `--help` need not wait for

    player, chosen = chosen_policy(policy, own, rules)
    result = exact.solve(None if policy.lower() == "optimal" else player, rules=chosen, progress=True)
    print(json_module.dumps(result.summary()) if json else result)
