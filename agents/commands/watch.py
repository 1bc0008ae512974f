"""`stew-tetris watch`."""

from pathlib import Path
from typing import Annotated

from agents.commands.options import NO_RULE_OPTIONS, RuleOptions
from agents.commands.policies import NO_POLICY_OPTIONS, PolicyArgument, PolicyOptions, chosen_policy
from regression.terminal import printable


def watch(
    policy: Annotated[str, PolicyArgument],
    /,
    *,
    gif: Path | None = None,
    fps: float = 5.0,
    seed: int = 0,
    max_pieces: int | None = None,
    own: PolicyOptions = NO_POLICY_OPTIONS,
    rules: RuleOptions = NO_RULE_OPTIONS,
) -> None:
    """Watch a policy play in the terminal, or save a clip.

    Args:
        gif: Save a clip here instead of showing the game.
        fps: Frames a second.
        seed: Picks the game: the first that evaluate plays with this seed.
        max_pieces: Stop after this many pieces. A clip has 100 by default, and at most 500.
    """
    from agents.reports import replay  # which `--help` need not wait for

    player, chosen = chosen_policy(policy, own, rules)
    last = replay.watch(player, gif, fps=fps, seed=seed, max_pieces=max_pieces, rules=chosen)
    saved = f"; the clip is {printable(gif)}" if gif else ""
    print(f"{'Game over' if last.lost else 'Stopped'} after {last.lines:,} lines ({chosen}){saved}")
