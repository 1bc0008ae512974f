"""Stable-Baselines3's `VecEnv` over the native vector environments. It needs the `sb3` extra."""

import inspect
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from tetris_gym.errors import Refusal, missing_extra
from tetris_gym.keys.vector_env import KeysVectorEnv
from tetris_gym.vector_env import TetrisVectorEnv

try:
    from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvObs, VecEnvStepReturn
except ModuleNotFoundError as error:
    raise missing_extra(error.name, "sb3") from None

Games = TypeVar("Games", TetrisVectorEnv, KeysVectorEnv)
Rows = slice | NDArray[np.intp]


class _NativeVecEnv(VecEnv, Generic[Games]):
    def __init__(self, games: Games) -> None:
        self.games: Games = games
        super().__init__(games.num_envs, games.single_observation_space, games.single_action_space)
        self._was_reset = False
        self.metadata["render_fps"] = self.games.metadata["render_fps"]

    def reset(self) -> VecEnvObs:
        if any(self._options):
            if not self._was_reset:  # the games can begin one by one only after they have begun together
                self.games.reset(seed=self._seeds)
                self._seeds = list(self.games.get_attr("np_random_seed"))
            for game, options in enumerate(self._options):
                self.games.reset(seed=self._seeds, options={**options, "reset_mask": np.arange(self.num_envs) == game})
            observations, info = self.games.restore_state(self.games.clone_state())
        else:
            observations, info = self.games.reset(seed=self._seeds)
        self.reset_infos = [_as_reset(entry) for entry in self._by_game(info)]
        self._was_reset = True
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: NDArray[Any]) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, info = self.games.step(self._actions)
        infos = self._by_game(info)
        done = terminated | truncated
        if "final_info" in info:
            ended = done.nonzero()[0]
            for game, last in zip(ended.tolist(), self._by_game(info["final_info"], ended), strict=True):
                last["TimeLimit.truncated"] = not terminated[game]
                last["terminal_observation"] = info["final_obs"][game]
                self.reset_infos[game] = _as_reset(infos[game])
                infos[game] = last
        return observations, rewards.astype(np.float32), done, infos

    def get_images(self) -> Sequence[NDArray[np.uint8] | None]:
        return self.games.render() if self.render_mode == "rgb_array" else [None] * self.num_envs

    def close(self) -> None:
        self.games.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        if inspect.ismethod(method := getattr(self.games, attr_name)):  # as when `MaskablePPO` looks for the masks
            return [method for _ in self._get_indices(indices)]
        return self.env_method(attr_name, indices=indices)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if len(set(self._get_indices(indices))) != self.num_envs:
            raise Refusal("the games share their attributes, so set_attr cannot change only some of them")
        setattr(self.games, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        results = list(self.games.call(method_name, *args, **kwargs))
        return results if indices is None else [results[game] for game in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type[gymnasium.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def _by_game(self, info: dict[str, Any], games: Rows = slice(None)) -> list[dict[str, Any]]:
        entries = self._usual_entries(info, games)
        for key in info.keys() & {"queue", "held", "score"}:
            values = info[key][games]
            for entry, value in zip(entries, values if values.ndim > 1 else values.tolist(), strict=True):
                entry[key] = value
        return entries

    def _usual_entries(self, info: dict[str, Any], games: Rows) -> list[dict[str, Any]]:
        """Each game's info, with the keys that all rules have. A literal is the quickest way to make a dict."""
        raise NotImplementedError


class TetrisVecEnv(_NativeVecEnv[TetrisVectorEnv]):
    """Many games of `StewTetris-v0` for Stable-Baselines3, with the trajectories of its `DummyVecEnv`.

    `MaskablePPO` finds the action masks by itself.

    Args:
        num_envs: The number of games.
        **options: Further arguments of `TetrisVectorEnv`, apart from `autoreset_mode`.
    """

    def __init__(self, num_envs: int, **options: Any) -> None:
        super().__init__(TetrisVectorEnv(num_envs, autoreset_mode=AutoresetMode.SAME_STEP, **options))

    def _usual_entries(self, info: dict[str, Any], games: Rows) -> list[dict[str, Any]]:
        numbers = (info[key][games].tolist() for key in ("piece", "lines", "illegal_action"))
        return [
            {
                "action_mask": mask,
                "piece": piece,
                "lines": lines,
                "illegal_action": illegal,
                "TimeLimit.truncated": False,
            }
            for mask, piece, lines, illegal in zip(info["action_mask"][games], *numbers, strict=True)
        ]


class KeysVecEnv(_NativeVecEnv[KeysVectorEnv]):
    """Many games of `StewTetrisKeys-v0` for Stable-Baselines3, with the trajectories of its `DummyVecEnv`.

    Args:
        num_envs: The number of games.
        **options: Further arguments of `KeysVectorEnv`, apart from `autoreset_mode`.
    """

    def __init__(self, num_envs: int, **options: Any) -> None:
        super().__init__(KeysVectorEnv(num_envs, autoreset_mode=AutoresetMode.SAME_STEP, **options))

    def _usual_entries(self, info: dict[str, Any], games: Rows) -> list[dict[str, Any]]:
        numbers = (info[key][games].tolist() for key in ("piece", "lines", "placed"))
        return [
            {"piece": piece, "lines": lines, "placed": placed, "TimeLimit.truncated": False}
            for piece, lines, placed in zip(*numbers, strict=True)
        ]


def _as_reset(entry: dict[str, Any]) -> dict[str, Any]:
    del entry["TimeLimit.truncated"]
    return entry
