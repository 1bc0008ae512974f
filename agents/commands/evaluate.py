"""`stew-tetris evaluate`."""

import json
from typing import Annotated

from agents.commands.options import NO_KEY_OPTIONS, NO_RULE_OPTIONS, NO_RUN_OPTIONS, KeyOptions, RuleOptions, RunOptions
from agents.commands.policies import NO_POLICY_OPTIONS, PolicyArgument, PolicyOptions, chosen_policy


def evaluate(
    policy: Annotated[str, PolicyArgument],
    /,
    *,
    games: int = 1000,
    own: PolicyOptions = NO_POLICY_OPTIONS,
    rules: RuleOptions = NO_RULE_OPTIONS,
    keys: KeyOptions = NO_KEY_OPTIONS,
    run: RunOptions = NO_RUN_OPTIONS,
) -> None:
    """Score a policy on whole games.

    Args:
        games: The number of games.
    """
    from agents.scoring import games as scoring  # which `--help` need not wait for
    from agents.scoring.statistics import without_nan

    player, chosen = chosen_policy(policy, own, rules, keys.chosen())
    result = scoring.evaluate(player, games, rules=chosen, progress=True, **keys.keywords(), **run.keywords())
    if run.json:
        print(json.dumps(without_nan(result.summary())))
    else:
        print(f"{result}\n{result.pieces:,} pieces in {result.seconds:.2f} s")
