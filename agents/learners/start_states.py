"""States from games of the BCTS policy, thinned so that board heights are about uniform."""

import numpy as np
from numpy.typing import NDArray

from agents.policies.linear import published
from tetris_gym import Rules
from tetris_gym.states import States

# On 10x10, BCTS is in the top row once in 250 pieces. Keeping one state in 25 lets that height have its tenth.
_GAMES, _STEPS, _KEPT = 512, 200, 4096


def sample_start_states(rules: Rules, count: int, rng: np.random.Generator) -> tuple[States, int]:
    """At least `count` states, none of them lost, and the pieces that were placed to find them."""
    bcts = published("bcts")
    simulator = bcts.simulator(rules, 1)
    games = simulator.new_games(_GAMES, rng)
    seen, kept = np.empty((_STEPS, _GAMES), games.dtype), []
    for _ in range(-(-count // _KEPT)):
        for step in range(_STEPS):
            games, _ = simulator.play(games, bcts.weights, 1)
            if lost := np.count_nonzero(games["lost"]):
                games[games["lost"]] = simulator.new_games(lost, rng)
            seen[step] = games
        heights = np.count_nonzero(seen["rows"], axis=-1).ravel()
        kept.append(seen.ravel()[_level(heights, _KEPT, rng)])
    return np.concatenate(kept), simulator.calls


def _level(heights: NDArray[np.int64], count: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """`count` random indices, as many of each height as of any other until that height runs out."""
    order = rng.permutation(len(heights))
    order = order[heights[order].astype(np.uint8).argsort(kind="stable")]
    sizes = np.bincount(heights)
    rank = np.arange(len(heights)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return order[rank.argsort(kind="stable")[:count]]
