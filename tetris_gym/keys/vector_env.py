"""The native vector environment behind `gymnasium.make_vec("StewTetrisKeys-v0")`."""

from collections.abc import Sequence
from typing import Any

from gymnasium.vector import AutoresetMode

from tetris_gym import interface, rendering
from tetris_gym.adapters.seeds import engine_seeds
from tetris_gym.adapters.vector_env import NativeVectorEnv, Seeds
from tetris_gym.keys.episodes import KeyEpisodes
from tetris_gym.keys.game import KeyEngine
from tetris_gym.keys.rules import rules_from_arguments
from tetris_gym.keys.spaces import observation_space
from tetris_gym.keys.states import KeyState, KeyVectorState, state_bytes
from tetris_gym.threads import job_count


class KeysVectorEnv(NativeVectorEnv[KeyEpisodes]):
    """Many games of `StewTetrisKeys-v0` that advance in one call, with the trajectories of `SyncVectorEnv`.

    `gymnasium.make_vec` makes it. All is as in `KeysEnv`, with a first axis of N games on every array.

    Args:
        num_envs: The number of games, N.
        *size: The width and the height, which may also be given by name.
        observation: As in `KeysEnv`.
        render_mode: None, `"ansi"` or `"rgb_array"`.
        autoreset_mode: When a finished game restarts: an `AutoresetMode`, or its value such as `"SameStep"`.
        max_episode_steps: Truncate episodes after this many steps.
        jobs: Threads, used from 8,192 games up, or 1,024 with images; None means all cores. Results do not depend
            on it.
        disable_env_checker: Taken as by `gymnasium.make`. There is no checker, since the engine checks each call.
        **rules: Any field of `Rules` or of `KeyRules`, by name.

    Attributes:
        rules: The board's size, and the other rules that both games have.
        key_rules: Gravity, the lock delay and garbage.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int = 1,
        *size: int,
        observation: str = "flat",
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        jobs: int | None = None,
        disable_env_checker: bool | None = None,
        **rules: Any,
    ) -> None:
        self.rules, self.key_rules = rules_from_arguments(size, rules)
        self.render_mode = interface.checked_render_mode(render_mode, self.metadata["render_modes"])
        engine = KeyEngine(self.rules, self.key_rules)

        def make_episodes(count: int, time_limit: int) -> KeyEpisodes:
            return KeyEpisodes(count, time_limit, job_count(jobs), engine, observation)

        space = observation_space(engine, observation)
        super().__init__(make_episodes, space, num_envs, autoreset_mode, max_episode_steps)

    def clone_state(self) -> KeyVectorState:
        """Take a snapshot of all the games.

        Returns:
            The positions, timers, generators and steps so far, for `restore_state`.
        """
        episodes = self._adapter.started_episodes
        return KeyVectorState(self.rules, self.key_rules, episodes.states(), episodes.clocks())

    def restore_state(self, state: KeyVectorState, seed: Seeds = None) -> tuple[Any, dict[str, Any]]:
        """Return to a snapshot.

        Args:
            state: From `clone_state`, with the same rules and number of games.
            seed: One seed or N, for fresh garbage and unshown pieces. With None, the same come again.

        Returns:
            The observations and the info, as from `reset`.
        """
        seeds = None if seed is None else engine_seeds(self._seeds(seed))
        clocks = state.clocks if isinstance(state, KeyVectorState) else None
        self._episodes.restore(state_bytes(state, self.rules, self.key_rules), seeds, clocks)
        return self._adapter.observe(None)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Get, for each game, what a single environment has by this name.

        Args:
            name: An attribute, or `clone_state` or `render`.
            *args: For the method.
            **kwargs: For the method.

        Returns:
            A value for each game.
        """
        if name == "clone_state":
            return tuple(KeyState(self.rules, self.key_rules, state.tobytes()) for state in self.clone_state().array)
        return super().call(name, *args, **kwargs)

    def _begin(self, games: Sequence[int], seeds: list[int | None], options: dict[str, Any]) -> None:
        self._episodes.reset(games, seeds, *interface.starting_position(options, self.rules))

    def _scenes(self) -> list[rendering.Scene]:
        return [game.scene() for game in self.call("clone_state")]
