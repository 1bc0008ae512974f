"""The game by key presses as Stable-Baselines3 meets it."""

import gymnasium as gym
import numpy as np
import pytest

pytest.importorskip("stable_baselines3")

import torch
from gymnasium.utils.env_checker import data_equivalence
from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv

from tetris_gym.keys import KeyGames
from tetris_gym.sb3 import KeysVecEnv

ID = "StewTetrisKeys-v0"
POLICIES = {"flat": "MlpPolicy", "board": "MultiInputPolicy", "image": "CnnPolicy"}


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.mark.filterwarnings("error", "ignore:.*board.*(image|unconventional)", "ignore:The minimal resolution")
@pytest.mark.parametrize("observation", POLICIES)
def test_the_checker_passes(observation):
    check_env(gym.make(ID, observation=observation))


@pytest.mark.parametrize("observation", POLICIES)
def test_the_adapter_gives_the_trajectories_of_dummy_vec_env(observation):
    options = {"observation": observation, "width": 4, "height": 7, "max_episode_steps": 25}
    ours, theirs = KeysVecEnv(4, **options), DummyVecEnv([lambda: gym.make(ID, **options)] * 4)
    endings = set()
    for env in ours, theirs:
        env.seed(0), env.set_options([{"piece": "I"}, {}, {"piece": "O"}, {}])
    np.testing.assert_equal(ours.reset(), dict(seen) if isinstance(seen := theirs.reset(), dict) else seen)
    for keys in np.random.default_rng(0).integers(8, size=(100, 4)):
        (obs, *rest), (expected, *expected_rest) = ours.step(keys), theirs.step(keys)
        assert data_equivalence(obs, dict(expected) if observation == "board" else expected, exact=True)
        np.testing.assert_equal([*rest, ours.reset_infos], [*expected_rest, theirs.reset_infos])
        endings |= {info["TimeLimit.truncated"] for info in rest[2] if "terminal_observation" in info}
    assert endings == {False, True}


@pytest.mark.parametrize("observation", POLICIES)
def test_ppo_trains_as_it_comes(observation):
    envs = make_vec_env(ID, 2, env_kwargs={"observation": observation})
    model = PPO(POLICIES[observation], envs, n_steps=16, batch_size=32, n_epochs=1, seed=0)
    model.set_logger(Logger(None, []))
    before = model.policy.parameters_to_vector()
    after = model.learn(32).policy.parameters_to_vector()
    assert np.isfinite(after).all() and (after != before).any()


def test_ppo_learns_to_beat_random_keys():
    envs = KeysVecEnv(128, width=4, height=6, scoring="lines")
    model = PPO("MlpPolicy", envs, learning_rate=0.003, n_steps=16, batch_size=512, n_epochs=2, gamma=0.95, seed=0)
    model.set_logger(Logger(None, []))
    model.learn(50_000)
    rng, lines = np.random.default_rng(0), []
    for player in lambda seen: model.predict(seen)[0], lambda seen: rng.integers(8, size=len(seen)):
        games = KeyGames(range(1000, 1500), envs.games.rules, max_steps=200)
        while len(games.live):
            games.step(player(games.observations))
        lines.append(games.lines.mean())
    assert lines[0] > 1.5 * lines[1] > 0
