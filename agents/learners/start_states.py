"""States from games of the BCTS policy, thinned so that board heights are about uniform."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agents.policies.linear import published
from tetris_gym import Simulator
from tetris_gym.states import States

# On 10x10, BCTS reaches the top row once in 250 pieces. Keeping one state in 25 lets that height have its tenth.
_GAMES, _STEPS, _KEPT = 512, 200, 4096


class StartStates(NamedTuple):
    states: States  # none of them lost
    features: NDArray[np.float32]  # of the placement that led to each
    pieces: int  # placed in order to find them


def sample_start_states(simulator: Simulator, count: int, rng: np.random.Generator) -> StartStates:
    """At least `count` states, with the features of `simulator`, whose count of calls does not change."""
    bcts = published("bcts")
    player = bcts.simulator(simulator.rules, 1)
    games = player.new_games(_GAMES, rng)
    states, features = [], []
    for _ in range(-(-count // _KEPT)):
        before, after = np.empty((2, _STEPS, _GAMES), games.dtype)
        for step in range(_STEPS):
            before[step] = games
            after[step] = games = player.play(games, bcts.weights, 1)[0]
            if games["lost"].any():
                games[games["lost"]] = player.new_games(int(games["lost"].sum()), rng)
        live = np.flatnonzero(~after["lost"])
        heights = np.count_nonzero(after["rows"], axis=-1).ravel()
        kept = live[_level(heights[live], _KEPT, rng)]
        parents = before.ravel()[kept]
        states.append(after.ravel()[kept])
        table = simulator.afterstates(parents, boards=False).features
        features.append(table[np.arange(len(kept)), bcts.actions(player, parents)])
    return StartStates(np.concatenate(states), np.concatenate(features), player.calls)


def _level(heights: NDArray[np.int64], count: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """`count` random indices, as many of each height as of any other until that height runs out."""
    order = rng.permutation(len(heights))
    order = order[heights[order].astype(np.uint8).argsort(kind="stable")]
    sizes = np.bincount(heights)
    rank = np.arange(len(heights)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return order[rank.argsort(kind="stable")[:count]]
