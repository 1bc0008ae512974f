"""The game as Stable-Baselines3 meets it."""

import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

pytest.importorskip("sb3_contrib")

import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.torch_layers import NatureCNN
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecMonitor, VecNormalize

from tetris_gym import TetrisEnv
from tetris_gym.sb3 import TetrisVecEnv

ID = "StewTetris-v0"
OBSERVATIONS = ["features", "board", "afterstates", "image"]
VARIANT = {"preview": 2, "hold": True, "scoring": "nes"}


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


class Legal(gym.Wrapper):
    """Counts the masked actions that reach the game."""

    illegal = 0

    def step(self, action):
        result = super().step(action)
        self.illegal += result[-1]["illegal_action"]
        return result


def assert_same(ours, theirs):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for key in theirs:
            assert_same(ours[key], theirs[key])
    elif isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        assert type(ours) is type(theirs)
        np.testing.assert_array_equal(ours, theirs, strict=True)


def trained(algorithm, policy, env, steps, **settings):
    model = algorithm(policy, env, seed=0, device="cpu", **settings)
    model.set_logger(Logger(None, []))
    return model.learn(steps)


@pytest.mark.parametrize("observation", OBSERVATIONS)
@pytest.mark.parametrize(
    "rules", [{}, {"width": 5, "height": 6, "randomizer": "bag", "max_episode_steps": 6, **VARIANT}]
)
def test_the_adapter_gives_the_trajectories_of_dummy_vec_env(observation, rules):
    ours = TetrisVecEnv(4, observation=observation, **rules)
    theirs = DummyVecEnv([lambda: gym.make(ID, observation=observation, **rules)] * 4)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    rng, endings = np.random.default_rng(0), set()
    for seed, options in (0, None), (None, None), (3, [{"piece": "I"}, {}, {"piece": "O"}, {}]), (None, {"piece": 2}):
        for env in ours, theirs:
            env.set_options(options)
            if seed is not None:
                env.seed(seed)
        assert_same(ours.reset(), theirs.reset())
        for _ in range(30):
            assert_same(ours.reset_infos, theirs.reset_infos)
            masks = get_action_masks(theirs)
            assert_same(get_action_masks(ours), masks)
            actions = (rng.random(masks.shape) + masks * (rng.random((4, 1)) < 0.95)).argmax(1)
            _, _, done, infos = step = theirs.step(actions)
            assert_same(ours.step(actions), step)
            endings |= {(infos[i]["illegal_action"], infos[i]["TimeLimit.truncated"]) for i in np.flatnonzero(done)}
    assert endings == {(False, False), (True, False)} | ({(False, True)} if rules else set())


def test_the_adapter_refuses_bad_actions_before_any_game_moves():
    env = TetrisVecEnv(3)
    env.reset()
    before = env.games.clone_state()
    for actions in [0, 0], [0, 0, 34], [0.5, 0, 0]:
        with pytest.raises(ValueError, match="action"):
            env.step(np.array(actions))
    assert env.games.clone_state() == before


def test_the_adapter_renders_and_answers_for_chosen_games():
    env = TetrisVecEnv(4, render_mode="rgb_array")
    env.reset()
    assert env.render().shape[:2] == tuple(2 * side for side in env.get_images()[0].shape[:2])
    assert_same(env.env_method("action_masks", indices=[2]), [env.games.action_masks()[2]])
    assert env.get_attr("render_mode", 1) == ["rgb_array"] and not env.has_attr("unheard_of")
    with pytest.raises(ValueError, match="share"):
        env.set_attr("note", 1, indices=[0])


@pytest.mark.filterwarnings("ignore:.*(unconventional shape|image|CnnPolicy)")
@pytest.mark.parametrize("observation", OBSERVATIONS)
@pytest.mark.parametrize("rules", [{}, VARIANT])
def test_the_checker_passes_although_it_ignores_the_mask(observation, rules):
    check_env(gym.make(ID, observation=observation, render_mode="rgb_array", **rules), skip_render_check=False)


@pytest.mark.parametrize(("policy", "observation"), [("CnnPolicy", "image"), ("MultiInputPolicy", "board")])
def test_the_stock_policies_take_the_variants(policy, observation):
    model = MaskablePPO(
        policy, TetrisVecEnv(2, observation=observation, **VARIANT), n_steps=4, batch_size=8, n_epochs=1
    )
    model.set_logger(Logger(None, []))
    assert model.learn(8).num_timesteps == 8


@pytest.mark.parametrize("size", [(4, 4), (10, 10), (9, 20)])
def test_the_stock_network_sees_every_pixel_of_the_image(size):
    rows, columns, _ = TetrisEnv(*size, observation="image", **VARIANT).observation_space.shape
    network = NatureCNN(gym.spaces.Box(0, 255, (1, rows, columns), np.uint8)).cnn[::2]  # without the ReLUs
    torch.manual_seed(0)
    image = torch.zeros(1, 1, rows, columns, requires_grad=True)
    network(image).sum().backward()
    assert image.grad.all()


@pytest.mark.filterwarnings("error")
def test_make_vec_env_gives_masks_and_pictures():
    env = make_vec_env(ID, 2, seed=0)
    env.reset()
    assert_same(get_action_masks(env), np.array([info["action_mask"] for info in env.reset_infos], bool))
    assert env.render().ndim == 3


def test_masks_and_the_id_work_in_a_spawned_worker():
    remote = SubprocVecEnv([lambda: Monitor(gym.make("tetris_gym:StewTetris-v0"))], start_method="spawn")
    try:
        local = TetrisVecEnv(1)
        for env in remote, local:
            env.seed(4)
            env.reset()
        for _ in range(40):
            masks = get_action_masks(remote)
            assert_same(get_action_masks(local), masks)
            assert_same(local.step(masks.argmax(1))[:3:2], remote.step(masks.argmax(1))[:3:2])
    finally:
        remote.close()


def test_masks_pass_through_wrappers_in_training_and_in_evaluation():
    legal = Legal(gym.make(ID))
    env = Monitor(gym.wrappers.FlattenObservation(gym.wrappers.TimeLimit(legal, 50)))
    model = trained(MaskablePPO, "MlpPolicy", VecNormalize(DummyVecEnv([lambda: env])), 128, n_steps=128, n_epochs=1)
    evaluate_policy(model, env, 5)
    assert legal.illegal == 0
    evaluate_policy(model, env, 20, deterministic=False, use_masking=False)
    assert legal.illegal > 0


def test_the_adapter_takes_sb3s_wrappers():
    env = VecNormalize(VecMonitor(TetrisVecEnv(8)))
    model = trained(MaskablePPO, "MlpPolicy", env, 512, n_steps=64, n_epochs=1)
    assert min(episode["l"] for episode in model.ep_info_buffer) > 4  # no masked action cut a game short


@pytest.mark.parametrize(
    "algorithm, settings", [(PPO, {"n_epochs": 2}), (MaskablePPO, {"n_epochs": 2}), (DQN, {"buffer_size": 4096})]
)
def test_unmodified_algorithms_train(algorithm, settings):
    model = trained(algorithm, "MlpPolicy", gym.make(ID), 0, **settings)
    before = model.policy.parameters_to_vector()
    after = model.learn(2048).policy.parameters_to_vector()
    assert model.num_timesteps == 2048 and np.isfinite(after).all() and (after != before).any()


def test_a_missing_extra_says_what_to_install():
    code = "import sys; sys.modules['stable_baselines3'] = None; import tetris_gym.sb3"
    last = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr.splitlines()[-1]
    assert last.startswith("ImportError") and 'pip install ".[sb3]"' in last


def test_the_reported_seeds_replay_the_games():
    envs, single = TetrisVecEnv(3, observation="board"), gym.make("StewTetris-v0", observation="board")
    for seed in (None, 5):
        if seed is not None:
            envs.seed(seed)
        envs.reset()
        states = envs.games.get_attr("clone_state")
        for reported, state in zip(envs.get_attr("np_random_seed"), states, strict=True):
            single.reset(seed=reported)
            assert single.clone_state() == state
    assert envs.get_attr("np_random_seed") == [5, 6, 7]


def test_a_reset_goes_on_from_the_seeds_of_the_games_underneath():
    envs, plain = TetrisVecEnv(3), gym.make_vec("StewTetris-v0", 3)
    for games in envs.games, plain:
        games.reset(seed=[7, 8, 1])
    envs.reset()
    plain.reset()
    assert envs.games.clone_state() == plain.clone_state()
