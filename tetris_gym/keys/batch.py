"""Whole games by key presses, for scoring: a batch that never restarts a game, and shrinks as they end."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import flatdim
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike

from tetris_gym.adapters.seeds import engine_seed
from tetris_gym.adapters.vector import VectorAdapter
from tetris_gym.adapters.vector_env import MAX_ENVS, MAX_OBSERVATION_CELLS
from tetris_gym.keys.episodes import KeyEpisodes
from tetris_gym.keys.game import KeyEngine
from tetris_gym.keys.rules import DEFAULT_RULES, KeyRules
from tetris_gym.keys.spaces import observation_space
from tetris_gym.rules import NO_CAP, Rules, whole_number
from tetris_gym.threads import job_count


class KeyGames:
    """A batch of whole games by keys, which never restarts a game, and shrinks as they end.

    A game ends when it is lost, or reaches a limit.

    Args:
        seeds: Game i is the one that `reset(seed=seeds[i])` begins in `KeysEnv`.
        rules: The board's size, and the other rules that both games have.
        key_rules: Gravity, the lock delay and garbage.
        observation: As in `KeysEnv`.
        max_steps: Stop each game after this many keys.
        max_pieces: Stop each game after this many pieces.
        jobs: Threads for large batches; None means all cores.

    Attributes:
        live: The indexes of the games that go on, in order. Each has a row of `observations`, and takes one key.
        observations: As a vector environment of the live games would give them.
        lines: The lines that each game has cleared, live or not.
        points: Each game's rewards so far.
        placed: Each game's locked pieces.
        steps: Each game's keys so far.
        lost: Whether each game has been lost.

    Examples:
        >>> from tetris_gym.keys import Key, KeyGames
        >>> games = KeyGames(seeds=[0, 1, 2])
        >>> while len(games.live):
        ...     games.step([Key.DROP] * len(games.live))
        >>> games.lost.tolist()
        [True, True, True]
    """

    def __init__(
        self,
        seeds: Sequence[int],
        rules: Rules = DEFAULT_RULES,
        key_rules: KeyRules = KeyRules(),  # noqa: B008
        *,
        observation: str = "flat",
        max_steps: int | None = None,
        max_pieces: int | None = None,
        jobs: int | None = None,
    ) -> None:
        engine = KeyEngine(rules, key_rules)
        most_games = min(MAX_ENVS, MAX_OBSERVATION_CELLS // flatdim(observation_space(engine, observation)))
        count = whole_number("the number of games", len(seeds), 1, most_games)
        time_limit = 0 if max_steps is None else whole_number("max_steps", max_steps, 1, NO_CAP)
        self._max_pieces = NO_CAP if max_pieces is None else whole_number("max_pieces", max_pieces, 1, NO_CAP)
        self._episodes = KeyEpisodes(count, time_limit, job_count(jobs), engine, observation)
        self._episodes.reset(range(count), [engine_seed(seed) for seed in seeds], None, -1)
        self._adapter = VectorAdapter(self._episodes, AutoresetMode.DISABLED)
        self.live = np.arange(count)
        self.observations: Any = self._adapter.observe(None)[0]
        self.lines, self.placed, self.steps = np.zeros((3, count), np.int64)
        self.points, self.lost = np.zeros(count), np.zeros(count, bool)

    def step(self, keys: ArrayLike) -> None:
        """Press a key in each live game. A bad key raises before any game has moved.

        Args:
            keys: One for each of `live`.
        """
        self.observations, _, lost, out_of_time, info = self._adapter.step(keys)
        live = self.live
        self.lines[live], self.placed[live] = info["lines"], info["placed"]
        self.points[live] = info.get("score", info["lines"])
        self.steps[live] += 1
        ended = lost | out_of_time | (info["placed"] >= self._max_pieces)
        if ended.any():
            self.lost[live] = lost
            self._episodes.keep((~ended).view(np.uint8))
            self.live = live[~ended]
            self.observations = self._adapter.observe(None)[0]
