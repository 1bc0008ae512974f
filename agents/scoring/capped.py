"""Estimates the mean of whole games from games that were stopped at a cap.

Once a game has forgotten its empty board it is lost at a steady rate, so a capped game has as many lines still to
come as are then cleared for each loss. Young games hardly ever lose, and counting them would flatter the policy.
"""

import math

import numpy as np
from numpy.typing import NDArray

from agents.scoring.statistics import UNKNOWN, Interval, standard_error
from tetris_gym import Rules

LEAST_LOSSES = 10
_Z_95, _Z_99 = 1.96, 2.576


def warm_up_pieces(rules: Rules) -> int:
    """Enough to fill the board 8 times, or a high one 16 times, where a game is slow to work its way to the top.

    On 10x20, equal weights lose at four fifths of their steady rate after 400 pieces, and at all of it after 800.
    """
    return (4 if rules.height > 10 else 2) * rules.width * rules.height


def whole_game_mean(
    rules: Rules, lines: NDArray[np.int64], placed: NDArray[np.int64], capped: NDArray[np.bool_]
) -> Interval:
    """`UNKNOWN` where the games are too short, too few were lost, or the rate of losing had not settled."""
    if not capped.any():
        return _on_log_scale(float(lines.mean()), standard_error(lines) if len(lines) >= LEAST_LOSSES else math.nan)
    cap, warm_up = int(placed.max()), warm_up_pieces(rules)
    settled = placed > warm_up
    losses = settled & ~capped
    if cap < 2 * warm_up or losses.sum() < LEAST_LOSSES or not _is_steady(placed[settled], losses[settled], warm_up):
        return UNKNOWN

    # Each piece brings 4 cells and each line takes `width`, while the board itself stays about as full.
    lines_in_warm_up = lines[capped].mean() - 4 * (cap - warm_up) / rules.width
    later_lines = np.where(settled, lines - lines_in_warm_up, 0)
    to_come = later_lines.sum() / losses.sum()
    estimate = lines.mean() + capped.mean() * to_come
    # The delta method: each game's influence on the estimate, through its own lines and through `to_come`.
    influence = lines + capped * to_come + capped.mean() * (later_lines - to_come * losses) / losses.mean()
    return _on_log_scale(float(estimate), standard_error(influence))


def _is_steady(placed: NDArray[np.int64], lost: NDArray[np.bool_], warm_up: int) -> bool:
    """Whether the losses divide between an earlier and a later half as the pieces placed do, at the 1% level."""
    middle = (warm_up + placed.max()) / 2
    share = np.maximum(placed - middle, 0).sum() / (placed - warm_up).sum()
    losses, later = lost.sum(), (lost & (placed > middle)).sum()
    return abs(later - share * losses) <= _Z_99 * math.sqrt(losses * share * (1 - share))


def _on_log_scale(estimate: float, error: float) -> Interval:
    factor = math.exp(_Z_95 * error / estimate) if estimate > 0 else math.nan
    return Interval(estimate, estimate / factor, estimate * factor)
