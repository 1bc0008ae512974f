"""Weighted ensembles of games (Huber and Kim, 1996), in which dangerous games multiply and safe ones are thinned."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agents.policies.base import Policy
from agents.scoring.referee import Games, Referee
from agents.scoring.splitting.danger import Danger
from agents.scoring.splitting.resampling import draw, resample
from tetris_gym import Rules, Simulator
from tetris_gym.states import States, as_bytes

Floats = NDArray[np.float64]

GAMES_IN_A_BIN = 12
BURST_PIECES = 100  # about as long as the copies of one dangerous game take to be lost


class Ensemble(NamedTuple):
    """Games whose weights sum to 1. Together they stand for one endless series of games."""

    states: States
    weights: Floats
    streams: NDArray[np.uint64]  # for resampling, for the games' futures, and for their decoys

    @classmethod
    def new(cls, simulator: Simulator, seed: np.random.SeedSequence) -> "Ensemble":
        rng = np.random.default_rng(seed)
        states = simulator.new_games(GAMES_IN_A_BIN, rng)
        return cls(states, np.full(len(states), 1 / len(states)), rng.integers(1 << 64, size=3, dtype=np.uint64))


class Yield(NamedTuple):
    """What some rounds came to. The lines, losses and points are weighted, and have an entry for each ensemble."""

    lines: Floats
    losses: Floats
    bursts: Floats  # the losses again, in no order, for each ensemble and each `BURST_PIECES`
    points: Floats
    pieces: int


def play_rounds(
    policy: Policy, rules: Rules, danger: Danger | None, ensembles: Sequence[Ensemble], rounds: int, pieces: int
) -> tuple[list[Ensemble], Yield]:
    """Play `rounds` rounds of `pieces` pieces. Without a measure of danger nothing is split: the games are plain."""
    referee, simulator = Referee(policy, rules, 1), Simulator(rules, ["holes"], 1)
    bin_count, bins_of = (1, None) if danger is None else danger.binning(rules)
    states = np.concatenate([ensemble.states for ensemble in ensembles])
    weights = np.concatenate([ensemble.weights for ensemble in ensembles])
    starts = np.cumsum([0, *(len(ensemble.states) for ensemble in ensembles)])
    streams = np.array([ensemble.streams for ensemble in ensembles])
    lines, earned, placed = np.zeros(len(ensembles)), np.zeros(len(ensembles)), 0
    has_points = rules.scoring != "lines"
    bursts = np.zeros((len(ensembles), math.ceil(rounds * pieces / BURST_PIECES)))

    for age in range(0, rounds * pieces, pieces):
        # Every game gets a fresh future, the piece shown last included, so that copies part ways at once.
        states["generator"] = draw(starts, streams[:, 1])
        states = simulator.deal_again(states)
        count, lines_before = len(states), states["lines"].copy()
        points_before = states["score"].copy() if has_points else 0
        games = Games(states, draw(starts, streams[:, 2]), np.zeros(count, np.int64), np.zeros(count, bool))
        if len(live := np.flatnonzero(~states["lost"])):
            referee.play(games, live, pieces)
        lines += np.add.reduceat(weights * (states["lines"] - lines_before), starts[:-1])
        if has_points:
            earned += np.add.reduceat(weights * (states["score"] - points_before), starts[:-1])
        placed += int(games.placed.sum())

        # A lost game hands its weight to a new one. The piece after a round's last is dealt again, and loses nothing.
        lost = (games.placed < pieces) | games.masked
        if lost.any():
            bursts[:, age // BURST_PIECES] += np.add.reduceat(weights * lost, starts[:-1])
            as_bytes(states)[lost] = as_bytes(simulator.restart(states[lost]))

        if bins_of is not None:
            starts, parents, weights = resample(
                starts, weights, bins_of(states), streams[:, 0], bin_count, GAMES_IN_A_BIN
            )
            states = states.take(parents)

    parts = zip(np.split(states, starts[1:-1]), np.split(weights, starts[1:-1]), streams, strict=True)
    return [Ensemble(*part) for part in parts], Yield(
        lines, bursts.sum(1), bursts.ravel(), earned if has_points else lines, placed
    )
