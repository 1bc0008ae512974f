"""A Gymnasium vector environment over any game's `Episodes`."""

import inspect
import operator
import secrets
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Discrete, Space, flatdim
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from tetris_gym import rendering
from tetris_gym.adapters.seeds import engine_seed, engine_seeds, seed_from
from tetris_gym.adapters.vector import VectorAdapter
from tetris_gym.engine.episodes import Episodes
from tetris_gym.errors import Refusal
from tetris_gym.rules import NO_CAP, whole_number

MAX_ENVS = 1 << 20
MAX_OBSERVATION_CELLS = 1 << 30
Seeds = int | Sequence[int | None] | None
Game = TypeVar("Game", bound=Episodes)


class NativeVectorEnv(VectorEnv[Any, Any, Any], Generic[Game]):
    """Seeds, `reset`, `step` and `render`. A game's environment subclasses this, and overrides `_begin` and `_scenes`.

    `make_episodes` takes the number of games and their time limit, which is 0 for none.
    """

    def __init__(
        self,
        make_episodes: Callable[[int, int], Game],
        single_observation_space: Space[Any],
        num_envs: int,
        autoreset_mode: AutoresetMode | str,
        max_episode_steps: int | None,
    ) -> None:
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {**self.metadata, "autoreset_mode": self.autoreset_mode}
        most_envs = min(MAX_ENVS, MAX_OBSERVATION_CELLS // flatdim(single_observation_space))
        self.num_envs = whole_number("num_envs", num_envs, 1, most_envs)
        if max_episode_steps in (None, -1):  # gymnasium.make takes -1 for no limit
            time_limit = 0
        else:
            time_limit = whole_number("max_episode_steps", max_episode_steps, 1, NO_CAP)
        self._episodes = make_episodes(self.num_envs, time_limit)
        self._adapter = VectorAdapter(self._episodes, self.autoreset_mode)
        self.single_action_space = Discrete(self._episodes.actions)
        self.single_observation_space = single_observation_space
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        first_seed = secrets.randbits(63)
        super().reset(seed=first_seed)
        self._game_seeds = list(range(first_seed, first_seed + self.num_envs))  # the last that each was given

    @property
    def np_random_seed(self) -> Any:
        """The `seed` with which `reset` replays the games since they were last seeded: one number, or one for each."""
        first = self._game_seeds[0]
        return first if self._game_seeds == list(range(first, first + self.num_envs)) else tuple(self._game_seeds)

    @property
    def np_random(self) -> np.random.Generator:
        """Each game deals from a generator of its own. Setting this one seeds those, from the next piece on."""
        return super().np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        first = seed_from(generator)
        VectorEnv.np_random.fset(self, generator)  # type: ignore[attr-defined]
        self._game_seeds = list(range(first, first + self.num_envs))
        if self._episodes.started:
            self._episodes.reseed(engine_seeds(self._game_seeds))

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Begin every game, or some of them.

        Args:
            seed: One for each game, or one number, which gives game i the seed `seed + i`.
            options: Those of a single environment, and `reset_mask`: a bool for each game, true if it is to begin.

        Returns:
            The observations and the info.
        """
        options = dict(options or {})
        chosen = options.pop("reset_mask", None)
        if chosen is not None:
            chosen = np.array(chosen)
            if chosen.dtype != bool or chosen.shape != (self.num_envs,):
                raise Refusal(f"reset_mask must be {self.num_envs} bools, not shape {chosen.shape} of {chosen.dtype}")
            if not (self._episodes.started or chosen.all()):
                raise ResetNeeded("reset every game once before using reset_mask")
        seeds = self._seeds(seed)
        if not self._episodes.started:
            seeds = [own if given is None else given for given, own in zip(seeds, self._game_seeds, strict=True)]
        games = range(self.num_envs) if chosen is None else np.flatnonzero(chosen).tolist()
        self._begin(games, engine_seeds(seeds), options)
        if seed is not None:
            for game in games:
                if (given := seeds[game]) is not None:
                    self._game_seeds[game] = int(given)
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
        return self._adapter.observe(chosen)

    def step(self, actions: ArrayLike) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Advance every game. A bad action raises before any game has moved.

        Args:
            actions: A whole number for each game.

        Returns:
            The observations, the rewards, `terminated`, `truncated` and the info.
        """
        return self._adapter.step(actions)

    def render(self) -> Any:
        """Draw the games.

        Returns:
            Text or a picture for each game, or None without a `render_mode`.
        """
        if self.render_mode is None:
            return None
        return tuple(rendering.render(self.render_mode, *scene) for scene in self._scenes())

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """For each game, what a single environment has by this name. The methods are those that change no game."""
        if name == "render":
            return self.render(*args, **kwargs) or (None,) * self.num_envs
        if name == "np_random_seed":
            return tuple(self._game_seeds)
        shared = getattr(self, f"single_{name}" if name in ("action_space", "observation_space") else name)
        if inspect.ismethod(shared):
            raise AttributeError(f"the games advance together, so call {name!r} on the vector environment itself")
        return (shared,) * self.num_envs

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Get an attribute of a single environment, for each game.

        Args:
            name: The attribute's name.

        Returns:
            A value for each game.
        """
        return self.call(name)

    def _begin(self, games: Sequence[int], seeds: list[int | None], options: dict[str, Any]) -> None:
        """Begin these games, all or none of them, with the game's own reset options. Game i has `seeds[i]`."""
        raise NotImplementedError

    def _scenes(self) -> list[rendering.Scene]:
        raise NotImplementedError

    def _seeds(self, seed: Seeds) -> list[int | None]:
        if seed is None:
            return [None] * self.num_envs
        if not isinstance(seed, Sequence | np.ndarray) or getattr(seed, "ndim", 1) == 0:
            engine_seed(seed)
            first = operator.index(seed)  # type: ignore[arg-type]
            seed = range(first, first + self.num_envs)
        if len(seed) != self.num_envs:
            raise Refusal(f"a list of seeds must have one for each of the {self.num_envs} games, not {len(seed)}")
        return list(seed)
