"""A Gymnasium environment over any game's `Episodes`."""

from typing import Any, Generic, SupportsIndex, TypeVar

import gymnasium
import numpy as np

from tetris_gym import interface, rendering
from tetris_gym.adapters.seeds import engine_seed, seed_from
from tetris_gym.adapters.single import SingleAdapter
from tetris_gym.engine.episodes import Episodes

Game = TypeVar("Game", bound=Episodes)


class NativeEnv(gymnasium.Env[Any, Any], Generic[Game]):
    """Seeds, `reset`, `step` and `render`. A game's environment subclasses this, and overrides `_begin` and `_scene`.

    `episode` holds one game, and has no time limit.
    """

    def __init__(self, episode: Game, observation_space: gymnasium.Space[Any], render_mode: str | None) -> None:
        self.render_mode = interface.checked_render_mode(render_mode, self.metadata["render_modes"])
        self._episode = episode
        self._adapter = SingleAdapter(episode)
        self._window = rendering.Window(self.metadata["render_fps"]) if render_mode == "human" else None
        self.action_space = gymnasium.spaces.Discrete(episode.actions)
        self.observation_space = observation_space
        self._set_seed: int | None = None  # from a generator that was set as `np_random`

    @property
    def np_random(self) -> np.random.Generator:
        """The engine deals from a generator of its own. Setting this one seeds that, from the next piece on."""
        return super().np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._set_seed = seed_from(generator)
        gymnasium.Env.np_random.fset(self, generator)  # type: ignore[attr-defined]
        if self._episode.started:
            self._episode.reseed([engine_seed(self._set_seed)])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Begin a game.

        Args:
            seed: Decides the pieces. Without one, they continue from the last game's generator.
            options: May give the `board`, an (H, W) array of 0 and 1, and the first `piece`, a letter or an index.

        Returns:
            The observation and the info.
        """
        if seed is not None:
            self._begin(engine_seed(seed), options)
            super().reset(seed=int(seed))
        elif self._episode.started:
            self._begin(None, options)
        else:
            first_seed = self.np_random_seed if self._set_seed is None else self._set_seed
            self._begin(engine_seed(first_seed), options)
        return self._observe()

    def step(self, action: SupportsIndex) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Play one action.

        Args:
            action: A whole number in the action space.

        Returns:
            The observation, the reward, `terminated`, `truncated` and the info.
        """
        transition = self._adapter.step(action)
        if self._window is not None:
            self.render()
        return transition

    def render(self) -> Any:
        """Draw the game.

        Returns:
            Text for the mode `"ansi"`, a (rows, columns, 3) uint8 picture for `"rgb_array"`, and otherwise None.
        """
        if self.render_mode is None:
            return None
        frame = rendering.render(self.render_mode, *self._scene())
        return frame if self._window is None else self._window.show(frame)

    def close(self) -> None:
        """Close the window, if there is one."""
        if self._window is not None:
            self._window.close()

    def _observe(self) -> tuple[Any, dict[str, Any]]:
        observed = self._adapter.observe()
        if self._window is not None:
            self.render()
        return observed

    def _begin(self, seed: int | None, options: dict[str, Any] | None) -> None:
        """Begin the game with its own reset options, and with a new generator if there is a seed."""
        raise NotImplementedError

    def _scene(self) -> rendering.Scene:
        raise NotImplementedError
