"""`stew-tetris evaluate`."""

import json

from agents.commands.options import NO_RULE_OPTIONS, NO_RUN_OPTIONS, RuleOptions, RunOptions, chosen_rules
from agents.policies.files import load_policy
from agents.scoring import games as scoring
from agents.scoring.statistics import without_nan


def evaluate(
    policy: str, /, *, games: int = 1000, rules: RuleOptions = NO_RULE_OPTIONS, run: RunOptions = NO_RUN_OPTIONS
) -> None:
    """Score a policy on whole games.

    Args:
        policy: bcts, dellacherie, dt10, dt20, equal-weights, value, value-v1, value-10x20, optimal, or a file or
            folder that train wrote.
        games: The number of games.
    """
    player = load_policy(policy)
    result = scoring.evaluate(player, games, rules=chosen_rules(rules, player.rules), progress=True, **run.keywords())
    if run.json:
        print(json.dumps(without_nan(result.summary())))
    else:
        print(f"{result}\n{result.pieces:,} pieces in {result.seconds:.2f} s")
