"""The native vector environment behind `gymnasium.make_vec("StewTetris-v0")`."""

import inspect
import operator
import secrets
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from tetris_gym import interface, rendering
from tetris_gym.engine.episodes import Episodes, Report
from tetris_gym.errors import Refusal
from tetris_gym.rules import Overflow, Randomizer, Rules, whole_number
from tetris_gym.simulator import Afterstates, Simulator
from tetris_gym.states import GameState, VectorState

MAX_ENVS = 1 << 20
MAX_OBSERVATION_CELLS = 1 << 30
Seeds = int | Sequence[int | None] | None


class TetrisVectorEnv(VectorEnv[Any, Any, Any]):
    """Many games of `StewTetris-v0` that advance in one call, with the trajectories of `SyncVectorEnv`.

    Takes the arguments of `TetrisEnv`, and these:

    Args:
        num_envs: The number of games.
        autoreset_mode: When a finished game restarts: an `AutoresetMode`, or its value such as `"SameStep"`.
        max_episode_steps: Truncate episodes after this many steps.
        jobs: Threads, used from 1,024 games up; None means all cores. Results do not depend on it.
        disable_env_checker: Taken as by `gymnasium.make`. There is no checker, since the engine checks each call.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int = 1,
        width: int = 10,
        height: int = 10,
        features: str | Sequence[str] = "bcts",
        observation: str = "features",
        randomizer: Randomizer = "uniform",
        overflow: Overflow = "before_clear",
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        jobs: int | None = None,
        disable_env_checker: bool | None = None,
    ) -> None:
        self.rules = Rules(width, height, randomizer, overflow)
        self.simulator = Simulator(self.rules, features, jobs)
        self.feature_names = list(self.simulator.feature_names)
        self.render_mode = interface.checked_render_mode(render_mode, self.metadata["render_modes"])
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {**self.metadata, "autoreset_mode": self.autoreset_mode}
        self.single_action_space = Discrete(self.rules.actions)
        self.single_observation_space = interface.observation_space(self.simulator.engine, observation)
        cells = int(np.prod(self.single_observation_space.shape or (height, width)))
        self.num_envs = whole_number("num_envs", num_envs, 1, min(MAX_ENVS, MAX_OBSERVATION_CELLS // cells))
        # gymnasium.make takes -1 for no limit.
        limit = (
            0 if max_episode_steps in (None, -1) else whole_number("max_episode_steps", max_episode_steps, 1, 1 << 62)
        )
        self._episodes = Episodes(self.simulator.engine, observation, self.num_envs, limit, self.simulator.jobs)
        self._restarts_next_step = self.autoreset_mode is AutoresetMode.NEXT_STEP
        self._restarts_same_step = self.autoreset_mode is AutoresetMode.SAME_STEP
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
        first = interface.seed_from(generator)
        VectorEnv.np_random.fset(self, generator)  # type: ignore[attr-defined]
        self._game_seeds = list(range(first, first + self.num_envs))
        if self._episodes.started:
            self._episodes.reseed(_engine_seeds(self._game_seeds))

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Begin every game, or those of `options["reset_mask"]`. One seed gives game i the seed `seed + i`."""
        options = dict(options or {})
        chosen = options.pop("reset_mask", None)
        if chosen is not None:
            chosen = np.array(chosen)
            if chosen.dtype != bool or chosen.shape != (self.num_envs,):
                raise Refusal(f"reset_mask must be {self.num_envs} bools, not shape {chosen.shape} of {chosen.dtype}")
            if not (self._episodes.started or chosen.all()):
                raise ResetNeeded("reset every game once before using reset_mask")
        seeds, position = self._seeds(seed), interface.starting_position(options, self.rules)
        if not self._episodes.started:
            seeds = [own if given is None else given for given, own in zip(seeds, self._game_seeds, strict=True)]
        games = range(self.num_envs) if chosen is None else np.flatnonzero(chosen).tolist()
        self._episodes.reset(games, _engine_seeds(seeds), *position)
        if seed is not None:
            for game in games:
                if (given := seeds[game]) is not None:
                    self._game_seeds[game] = int(given)
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
        report = self._episodes.observe_all()
        return report.observation(), report.info(chosen)

    def step(self, actions: ArrayLike) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Advance every game. A bad action raises before any game has moved."""
        report = self._episodes.step(actions, self._restarts_next_step)
        final = self._restart(report) if self._restarts_same_step else None
        info = report.info(None)
        if final:
            info.update(final)
        return report.observation(), report.rewards, report.terminated, report.truncated, info

    def action_masks(self) -> NDArray[np.bool_]:
        """(N, A): which actions are safe."""
        return self._episodes.masks()

    def clone_state(self) -> VectorState:
        """A snapshot of all the games, with their piece generators and time limits."""
        return VectorState(self.rules, self._episodes.states(), self._episodes.clocks())

    def restore_state(self, state: interface.Snapshot, seed: Seeds = None) -> tuple[Any, dict[str, Any]]:
        """Return to a snapshot or a simulator's states: to the same futures, or with a seed to fresh ones."""
        seeds = None if seed is None else _engine_seeds(self._seeds(seed))
        clocks = state.clocks if isinstance(state, VectorState) else None
        self._episodes.restore(interface.state_bytes(state, self.rules), seeds, clocks)
        report = self._episodes.observe_all()
        return report.observation(), report.info(None)

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        states = self.clone_state().array
        games = zip(self.simulator.boards(states), states["piece"].tolist(), states["lines"].tolist(), strict=True)
        return tuple(rendering.render(self.render_mode, *game) for game in games)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """For each game, what `TetrisEnv` has by this name. The methods are those that leave the game as it is."""
        if name in ("action_masks", "render"):
            results = getattr(self, name)(*args, **kwargs)
            return (None,) * self.num_envs if results is None else tuple(results)
        if name == "clone_state":
            return tuple(GameState(self.rules, state.tobytes()) for state in self.clone_state().array)
        if name == "placements":
            return tuple(map(self.rules.placements, self.clone_state().array["piece"]))
        if name == "afterstates":
            return tuple(map(Afterstates, *self.simulator.afterstates(self.clone_state())))
        if name == "np_random_seed":
            return tuple(self._game_seeds)
        shared = getattr(self, f"single_{name}" if name in ("action_space", "observation_space") else name)
        if inspect.ismethod(shared):
            raise AttributeError(f"the games advance together, so call {name!r} on the vector environment itself")
        return (shared,) * self.num_envs

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def _restart(self, report: Report) -> dict[str, Any] | None:
        """Restart the games that have just ended, and return the entries of the info that tell how they ended."""
        ended = report.terminated | report.truncated
        if not np.count_nonzero(ended):
            return None
        final: dict[str, Any] = {"final_obs": report.copies(ended), "final_info": report.info(ended)}
        final |= {"_final_obs": ended, "_final_info": ended.copy()}
        self._episodes.restart_ended(report)
        return final

    def _seeds(self, seed: Seeds) -> list[int | None]:
        if seed is None:
            return [None] * self.num_envs
        if not isinstance(seed, Sequence | np.ndarray) or getattr(seed, "ndim", 1) == 0:
            interface.engine_seed(seed)
            first = operator.index(seed)  # type: ignore[arg-type]
            seed = range(first, first + self.num_envs)
        if len(seed) != self.num_envs:
            raise Refusal(f"a list of seeds must have one for each of the {self.num_envs} games, not {len(seed)}")
        return list(seed)


def _engine_seeds(seeds: Sequence[int | None]) -> list[int | None]:
    return [None if seed is None else interface.engine_seed(seed) for seed in seeds]
