"""The boards that a small game can reach, under any play or under one policy's."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agents.policies.base import Policy
from agents.scoring.exact.moves import CODE_BITS, successors
from agents.scoring.referee import Games, Referee
from regression.errors import Refusal
from tetris_gym import Rules, Simulator
from tetris_gym.states import States, blank_states

Codes = NDArray[np.uint32]

_BATCH = 8192  # boards
_ASKED_AGAIN = 256  # positions of each batch


class Batch(NamedTuple):
    """Boards with their moves, as `successors` gives them."""

    codes: Codes
    counts: NDArray[np.uint8]
    moves: Codes


def encode(rows: NDArray[np.uint16], rules: Rules) -> Codes:
    """The codes of (..., H) rows."""
    return rows @ (np.uint32(1) << _shifts(rules))


def _shifts(rules: Rules) -> Codes:
    return (rules.width * np.arange(rules.height)[::-1]).astype(np.uint32)


def reachable(simulator: Simulator, policy: Policy | None) -> list[Batch]:
    """Every board from the empty one on, in falling order of their codes."""
    rules, engine = simulator.rules, simulator.engine
    referee = None if policy is None else Referee(policy, rules, simulator.jobs)
    reached, explored = np.zeros((2, 1 << rules.width * rules.height), bool)
    reached[0] = True
    actions = np.zeros((len(reached) if referee else 0, 7), np.int8)  # only the pages in use take memory

    def moves_from(codes: Codes) -> Batch:
        return Batch(codes, *successors(engine, codes, actions[codes] if referee else None))

    while len(frontier := np.flatnonzero(reached != explored).astype(np.uint32)):
        explored[frontier] = True
        for codes in _batches(frontier):
            if referee:
                actions[codes] = _actions(referee, simulator, codes)
            reached[moves_from(codes).moves & (1 << CODE_BITS) - 1] = True
    return [moves_from(codes) for codes in _batches(np.flatnonzero(reached)[::-1].astype(np.uint32))]


def _batches(codes: Codes) -> list[Codes]:
    return np.split(codes, range(_BATCH, len(codes), _BATCH))


def _actions(referee: Referee, simulator: Simulator, codes: Codes) -> NDArray[np.int8]:
    """The policy's action for each of these boards and each piece."""
    rules = simulator.rules
    states = blank_states(rules, 7 * len(codes))
    states["rows"] = (codes[:, None] >> _shifts(rules) & (1 << rules.width) - 1).repeat(7, 0)
    states["piece"] = np.tile(np.arange(7), len(codes))
    live = np.flatnonzero(successors(simulator.engine, codes, None)[0])
    actions = np.zeros(len(states), np.int8)
    if len(live):
        actions[live] = _ask(referee, states.take(live), 0)
        again = live[:_ASKED_AGAIN]
        if (actions[again] != _ask(referee, states.take(again), 1000)).any():
            raise Refusal(
                "the policy chose two actions for one position, so it has no exact score here: use `evaluate`"
            )
    return actions.reshape(-1, 7)


def _ask(referee: Referee, states: States, age: int) -> NDArray[np.integer]:
    """As if the games had come to these positions at this age, which gives them another score and future."""
    states["lines"] = age
    count = len(states)
    decoys = np.random.PCG64(age).random_raw(count)
    games = Games(states, decoys, np.full(count, age), np.zeros(count, bool))
    return referee.move(games, np.arange(count))
