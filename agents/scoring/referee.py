"""Holds the games on which a policy is scored, and shows it only what the rules show a player."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agents.policies.base import GameRows, Policy, plays_compiled
from agents.policies.function import FunctionPolicy
from regression.errors import Refusal
from regression.replications.workers import Result
from regression.seeding import seed_sequence
from tetris_gym import Rules, Simulator
from tetris_gym.players import ask, name_of, remembers
from tetris_gym.rules import whole_number
from tetris_gym.states import MAX_GAMES, States

# A generator is a counter that each piece raises by one odd number. Raising a decoy by another at each move starts
# an unrelated future.
_DECOY_STRIDE = np.uint64(0xD1342543DE82EF95)


class Games(NamedTuple):
    """Scoring games in progress. Each array has an entry for each game."""

    states: States
    decoys: NDArray[np.uint64]  # what a policy is shown in the place of the generator, before the first move
    placed: NDArray[np.int64]
    masked: NDArray[np.bool_]  # lost by playing a masked action

    def part(self, chosen: NDArray[np.intp]) -> "Games":
        """A copy of some of the games."""
        return Games._make(array.take(chosen) for array in self)


def joined(parts: Sequence[Result]) -> Result:
    """The outcomes of several sets of games as those of one, in order."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class Referee:
    """A state holds its game's generator, and so every piece to come. Only our own compiled loops get the real one."""

    def __init__(self, policy: Policy, rules: Rules, jobs: int | None) -> None:
        self.policy, self.rules = policy, rules
        self._policys_simulator = policy.simulator(rules, jobs)
        if self._policys_simulator.rules != rules:
            raise Refusal(f"the policy's simulator has other rules ({self._policys_simulator.rules}), not {rules}")
        self._name = name_of(policy.function if isinstance(policy, FunctionPolicy) else policy)
        self._remembers = remembers(policy)
        self._simulator = Simulator(rules, ["lines"], jobs)

    def deal(self, count: int, seed: int, replication: int = 0) -> Games:
        """Game i, and its decoys, depend on `seed`, `replication` and i alone."""
        count = whole_number("games", count, 1, MAX_GAMES)
        states = self._simulator.new_games(count, seed_sequence(seed, "score", replication))
        rng = np.random.default_rng(seed_sequence(seed, "decoy", replication))
        decoys = rng.integers(1 << 64, size=count, dtype=np.uint64)
        return Games(states, decoys, np.zeros(count, np.int64), np.zeros(count, bool))

    def play(self, games: Games, live: NDArray[np.intp], pieces: int) -> None:
        """Advance the `live` games in place, until each is lost or has placed `pieces` more."""
        if plays_compiled(self.policy):
            states, counts = self.policy.play(self._policys_simulator, games.states.take(live), pieces)
            games.states.put(live, states)
            games.placed[live] += counts
            return
        while pieces and len(live):
            pieces -= self._play_until_a_loss(games, live, pieces)[0]
            live = live[~games.states["lost"][live]]

    def move(self, games: Games, live: NDArray[np.intp]) -> NDArray[np.int64]:
        """Ask the policy for an action in each of the `live` games, and play it in place. Returns the actions."""
        return self._play_until_a_loss(games, live, 1)[1]

    def _play_until_a_loss(self, games: Games, live: NDArray[np.intp], most: int) -> tuple[int, NDArray[np.int64]]:
        """Make from 1 to `most` moves in all the `live` games. Returns how many, and the actions of the last."""
        states, placed = games.states.take(live), games.placed[live]
        decoys = games.decoys[live] + placed.view(np.uint64) * _DECOY_STRIDE
        for moves in range(1, most + 1):
            shown = states.repeat(1)  # a copy that is no view of anything
            shown["generator"] = decoys
            rows = GameRows(live.copy(), placed + moves == 1, len(games.states)) if self._remembers else None
            seen = self._policys_simulator, shown
            actions = ask(self._name, self.policy.actions, seen, len(live), self.rules.actions, rows)
            before, (states, _) = states, self._simulator.step(states, actions)
            decoys += _DECOY_STRIDE
            if np.count_nonzero(states["lost"]):
                break
        games.states.put(live, states)
        games.placed[live] = placed + moves
        games.masked[live] = states["generator"] == before["generator"]  # no piece is dealt after a masked action
        return moves, actions
