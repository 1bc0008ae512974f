"""Seeds behave as CartPole's do."""

import gymnasium as gym
import numpy as np
import pytest

import tetris_gym  # noqa: F401

MAKERS = {
    "CartPole": lambda: gym.make("CartPole-v1"),
    "single": lambda: gym.make("StewTetris-v0"),
    "vector": lambda: gym.make_vec("StewTetris-v0", 3),
}


def begin(env, seed=None):
    """All that the beginning of an episode holds."""
    observation, _ = env.reset(seed=seed)
    return env.clone_state() if hasattr(env, "clone_state") else observation.tobytes()


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_the_logged_seed_replays_an_unseeded_game(make):
    env = make()
    first = begin(env)
    assert begin(make(), env.np_random_seed) == first != begin(make())


@pytest.mark.parametrize("started", [False, True])
@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_setting_the_generator_decides_the_next_game(make, started):
    def begin_with(generator):
        env = make()
        if started:
            env.reset()
        env.np_random = generator
        return begin(env)

    shared = np.random.default_rng(7)
    assert begin_with(shared) == begin(make(), 7) != begin_with(shared)
    others = [begin_with(np.random.Generator(np.random.MT19937(seed))) for seed in (1, 1, 2)]
    assert others[0] == others[1] != others[2]


def test_the_logged_seeds_of_separately_seeded_games_replay_them():
    envs = MAKERS["vector"]()
    first = begin(envs, [9, None, 4])
    assert begin(MAKERS["vector"](), envs.np_random_seed) == first
