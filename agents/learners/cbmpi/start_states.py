"""States from games of the BCTS policy, thinned so that high boards are no longer rare."""

import math
from typing import Literal

import numpy as np

from agents.policies.linear import published
from tetris_gym import Rules
from tetris_gym.states import States

Heights = Literal["uniform", "highest"]

_GAMES, _STEPS = 512, 200
# On 10x10, BCTS is in the top row once in 250 pieces. Keeping one state in 25 lets that height have its tenth.
_KEPT = {"uniform": _GAMES * _STEPS // 25, "highest": _GAMES * _STEPS // 100}


def sample_start_states(rules: Rules, count: int, heights: Heights, rng: np.random.Generator) -> tuple[States, int]:
    """At least `count` states, none of them lost, and the pieces that were placed to find them."""
    bcts = published("bcts")
    simulator = bcts.simulator(rules, 1)
    games = simulator.new_games(_GAMES, rng)
    seen, kept = np.empty((_STEPS, _GAMES), games.dtype), []
    for _ in range(math.ceil(count / _KEPT[heights])):
        for step in range(_STEPS):
            games, _ = simulator.play(games, bcts.weights, 1, look_ahead=False)
            if lost := int(games["lost"].sum()):
                games[games["lost"]] = simulator.new_games(lost, rng)
            seen[step] = games
        kept.append(_thin(seen.ravel(), heights, rng))
    return np.concatenate(kept), simulator.calls


def _thin(states: States, heights: Heights, rng: np.random.Generator) -> States:
    """The highest states, or as many of each height as of any other until that height runs out."""
    height = np.count_nonzero(states["rows"], axis=1).astype(np.uint8)
    order = rng.permutation(len(states))
    order = order[height[order].argsort(kind="stable")]
    if heights == "highest":
        return states[order[-_KEPT[heights] :]]
    sizes = np.bincount(height)
    rank = np.arange(len(states)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return states[order[rank.argsort(kind="stable")[: _KEPT[heights]]]]
