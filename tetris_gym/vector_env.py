"""The native vector environment behind `gymnasium.make_vec("StewTetris-v0")`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from tetris_gym import interface, rendering
from tetris_gym.adapters.seeds import engine_seeds
from tetris_gym.adapters.vector_env import NativeVectorEnv, Seeds
from tetris_gym.engine.placements import PlacementEpisodes
from tetris_gym.features import Features
from tetris_gym.rules import Rules
from tetris_gym.simulator import Afterstates, Simulator
from tetris_gym.states import GameState, VectorState


class TetrisVectorEnv(NativeVectorEnv[PlacementEpisodes]):
    """Many games of `StewTetris-v0` that advance in one call, with the trajectories of Gymnasium's `SyncVectorEnv`.

    `gymnasium.make_vec` makes it. All is as in `TetrisEnv`, with a first axis of N games on every array.

    Args:
        num_envs: The number of games, N.
        *size: The width and the height, which may also be given by name.
        features: As in `TetrisEnv`.
        observation: As in `TetrisEnv`.
        render_mode: None, `"ansi"` or `"rgb_array"`.
        autoreset_mode: When a finished game restarts: an `AutoresetMode`, or its value such as `"SameStep"`.
        max_episode_steps: Truncate episodes after this many steps.
        jobs: Threads, used from 1,024 games up; None means all cores. Results do not depend on it.
        disable_env_checker: Taken as by `gymnasium.make`. There is no checker, since the engine checks each call.
        **rules: Any field of `Rules`, by name.

    Attributes:
        rules: The board's size and the other rules.
        feature_names: The name of each feature, in order.
        simulator: A `Simulator` with these rules and features, for planning from `clone_state()`.

    Examples:
        >>> import gymnasium as gym
        >>> envs = gym.make_vec("tetris_gym:StewTetris-v0", num_envs=256)
        >>> observations, info = envs.reset(seed=0)
        >>> observations, rewards, terminated, truncated, info = envs.step(info["action_mask"].argmax(1))
        >>> observations.shape, rewards.shape
        ((256, 34, 8), (256,))
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int = 1,
        *size: int,
        features: Features = "bcts",
        observation: str = "features",
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        jobs: int | None = None,
        disable_env_checker: bool | None = None,
        **rules: Any,
    ) -> None:
        self.simulator = Simulator(Rules.from_arguments(size, rules), features, jobs)
        self.rules = self.simulator.rules
        self.feature_names = list(self.simulator.feature_names)
        self.render_mode = interface.checked_render_mode(render_mode, self.metadata["render_modes"])
        engine = self.simulator.engine

        def make_episodes(count: int, time_limit: int) -> PlacementEpisodes:
            return PlacementEpisodes(count, time_limit, self.simulator.jobs, engine, observation)

        space = interface.observation_space(engine, observation)
        super().__init__(make_episodes, space, num_envs, autoreset_mode, max_episode_steps)

    def action_masks(self) -> NDArray[np.bool_]:
        """Tell which actions are safe.

        Returns:
            (N, A): true for each safe action of each game.
        """
        return self._adapter.started_episodes.masks()

    def afterstates(self, *, boards: bool = True) -> Afterstates:
        """Look at what each action leads to in each game, without playing it.

        Args:
            boards: With False the boards have no cells, which is quicker.

        Returns:
            The boards, features and lines, and the masks.
        """
        return self.simulator.afterstates(self.clone_state(), boards=boards)

    def clone_state(self) -> VectorState:
        """Take a snapshot of all the games.

        Returns:
            The positions, piece generators and steps so far, for `restore_state` or a `Simulator`.
        """
        episodes = self._adapter.started_episodes
        return VectorState(self.rules, episodes.states(), episodes.clocks())

    def restore_state(self, state: interface.Snapshot, seed: Seeds = None) -> tuple[Any, dict[str, Any]]:
        """Return to a snapshot.

        Args:
            state: From `clone_state`, or N states of a `Simulator` with the same rules.
            seed: One seed or N, for fresh pieces after those that are shown. With None, the same pieces come again.

        Returns:
            The observations and the info, as from `reset`.
        """
        seeds = None if seed is None else engine_seeds(self._seeds(seed))
        clocks = state.clocks if isinstance(state, VectorState) else None
        self._episodes.restore(interface.state_bytes(state, self.simulator.engine), seeds, clocks)
        return self._adapter.observe(None)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Get, for each game, what a single environment has by this name.

        Args:
            name: An attribute, or `action_masks`, `afterstates`, `placements`, `clone_state` or `render`.
            *args: For the method.
            **kwargs: For the method.

        Returns:
            A value for each game.
        """
        if name == "action_masks":
            return tuple(self.action_masks(*args, **kwargs))
        if name == "clone_state":
            return tuple(GameState(self.rules, state.tobytes()) for state in self.clone_state().array)
        if name == "placements":
            return tuple(game.placements() for game in self.call("clone_state"))
        if name == "afterstates":
            return tuple(map(Afterstates, *self.afterstates()))
        return super().call(name, *args, **kwargs)

    def _begin(self, games: Sequence[int], seeds: list[int | None], options: dict[str, Any]) -> None:
        self._episodes.reset(games, seeds, *interface.starting_position(options, self.rules))

    def _scenes(self) -> list[rendering.Scene]:
        return [rendering.scene(game) for game in self.call("clone_state")]
