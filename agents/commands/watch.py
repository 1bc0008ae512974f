"""`stew-tetris watch`."""

from pathlib import Path

from agents.commands.options import NO_RULE_OPTIONS, RuleOptions, chosen_rules
from agents.policies.files import load_policy
from agents.reports import replay
from regression.errors import Refusal
from regression.terminal import printable
from tetris_gym.rules import NO_CAP, whole_number


def watch(
    policy: str,
    /,
    *,
    gif: Path | None = None,
    fps: float = 5.0,
    seed: int = 0,
    max_pieces: int | None = None,
    rules: RuleOptions = NO_RULE_OPTIONS,
) -> None:
    """Watch a policy play in the terminal, or save a clip.

    Args:
        policy: bcts, dellacherie, dt10, dt20, equal-weights, value, value-v1, value-10x20, optimal, or a file or
            folder that train wrote.
        gif: Save a clip here instead of showing the game.
        fps: Frames a second.
        seed: Picks the game: the first that evaluate plays with this seed.
        max_pieces: Stop after this many pieces. A clip has 100 by default, and at most 500.
    """
    if not fps >= 0.1:
        raise Refusal(f"fps must be at least 0.1, not {fps}")
    if max_pieces is not None:
        whole_number("max_pieces", max_pieces, 1, replay.MAX_CLIP_PIECES if gif else NO_CAP)
    if gif and gif.suffix.lower() != ".gif":
        raise Refusal(f"the clip's name must end in .gif, not {gif}")
    player = load_policy(policy)
    chosen = chosen_rules(rules, player.rules)
    game = replay.scenes(player, chosen, seed, max_pieces or (100 if gif else None))
    last = replay.save_clip(game, gif, fps) if gif else replay.show(game, fps)
    saved = f"; the clip is {printable(gif)}" if gif else ""
    print(f"{'Game over' if last.lost else 'Stopped'} after {last.lines:,} lines ({chosen}){saved}")
