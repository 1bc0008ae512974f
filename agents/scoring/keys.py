"""Plays scoring games by key presses."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from agents.policies.base import GameRows, Policy
from agents.policies.keys import key_player
from agents.scoring.referee import joined
from regression.progress import Advance
from regression.replications.workers import Result
from regression.seeding import seed_sequence
from tetris_gym import Rules
from tetris_gym.keys.batch import KeyGames
from tetris_gym.keys.rules import Key, KeyRules
from tetris_gym.players import ask, name_of, remembers

_AT_ONCE = 1024  # games in play
_STEPS_BETWEEN_NOTES = 64


def key_seeds(count: int, seed: int, replication: int) -> NDArray[np.uint64]:
    """Each game's seed for `reset`. That of game i depends on `seed`, `replication` and i alone."""
    rng = np.random.default_rng(seed_sequence(seed, "score keys", replication))
    return rng.integers(1 << 64, size=count, dtype=np.uint64)


@dataclass(frozen=True)
class KeyReferee:
    """The policy gets only the environment's observations, which hold nothing of the pieces to come."""

    policy: Policy
    rules: Rules
    keys: KeyRules
    max_steps: int | None
    max_pieces: int

    def play(self, seeds: NDArray[np.uint64], jobs: int | None, advance: Advance | None) -> Result:
        batches = np.split(seeds, range(_AT_ONCE, len(seeds), _AT_ONCE))
        return joined([self._play_batch(batch, jobs, advance) for batch in batches])

    def _play_batch(self, seeds: NDArray[np.uint64], jobs: int | None, advance: Advance | None) -> Result:
        player = key_player(self.policy, self.rules, self.keys)
        name, has_memory = name_of(player.function), remembers(player.function)
        limits = {"max_steps": self.max_steps, "max_pieces": self.max_pieces}
        games = KeyGames(seeds.tolist(), self.rules, self.keys, observation=player.observation, jobs=jobs, **limits)
        step, counted = 0, len(seeds)
        while live := len(games.live):
            rows = GameRows(games.live.copy(), np.full(live, step == 0), len(seeds)) if has_memory else None
            games.step(ask(name, player.function, (games.observations,), live, len(Key), rows))
            step += 1
            if advance and (step % _STEPS_BETWEEN_NOTES == 0 or not len(games.live)):
                advance(counted - len(games.live), f"step {step:,} of at most {self.max_steps:,}")
                counted = len(games.live)
        scores = {"lines": games.lines, "points": games.points, "placed": games.placed, "steps": games.steps}
        return scores | {"capped": ~games.lost, "masked": np.zeros(len(seeds), bool)}
