"""The games that PPO trains on: its reward, its restarts from high boards, and the time that they take."""

import time
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnvWrapper, VecExtractDictObs
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from agents.policies.base import feature_table
from tetris_gym.sb3 import TetrisVecEnv
from tetris_gym.states import blank_states

REMEMBERED = 256  # high boards
RESTART_EVERY = 4  # steps


class TrainingGames(VecEnvWrapper):
    """A good policy loses once in thousands of pieces, which leaves PPO nearly nothing to learn from.

    So the first `drills` games are drills. One begins where another, ordinary game recently stood four fifths high,
    with fresh pieces, and ends when it is lost or its board is down to two fifths. The actor sees no queue.
    """

    def __init__(self, env: TetrisVecEnv, reward: str, drills: int, rng: np.random.Generator) -> None:
        super().__init__(VecExtractDictObs(env, "features") if env.games.rules.preview else env)
        self.games, self.reward, self.drills, self.rng = env.games, reward, drills, rng
        self.high_boards = blank_states(self.games.rules, 0)
        self.steps, self.cpu_seconds = 0, 0.0

    def reset(self) -> VecEnvObs:
        # Seeded here, since SB3 would give game i the seed `seed + i`.
        self.games.reset(seed=self.rng.integers(1 << 63, size=self.num_envs).tolist())
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        start = time.thread_time()
        observations, rewards, done, infos = self.venv.step_wait()
        if self.reward == "loss":
            rewards = -done.astype(np.float32)
        self.steps += 1
        if self.drills and self.steps % RESTART_EVERY == 0:
            snapshot, height = self.games.clone_state(), self.games.rules.height
            states = snapshot.array.copy()
            high = states["rows"][self.drills :, height - height // 5 - 1] > 0
            self.high_boards = np.concatenate([self.high_boards, states[self.drills :][high]])[-REMEMBERED:]
            over = np.flatnonzero(states["rows"][: self.drills, 2 * height // 5] == 0)
            if len(self.high_boards):
                if self.reward == "lines":  # a low board has its lines still to come, so SB3 must add its value
                    for game in over[~done[over]]:
                        infos[game] |= {"TimeLimit.truncated": True, "terminal_observation": observations[game]}
                states[over] = self.games.simulator.reseed(self.rng.choice(self.high_boards, len(over)), self.rng)
                observations = feature_table(self.games.restore_state(snapshot._replace(data=states.tobytes()))[0])
                done[over] = True
        self.cpu_seconds += time.thread_time() - start
        return observations, rewards, done, infos

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        start = time.thread_time()
        results = self.venv.env_method(method_name, *args, **kwargs)
        self.cpu_seconds += time.thread_time() - start
        return results
