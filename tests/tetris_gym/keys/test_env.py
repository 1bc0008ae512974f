"""`StewTetrisKeys-v0` as Gymnasium and its users meet it."""

import copy
import pickle
import subprocess
import sys
import tracemalloc
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from hypothesis import given, settings
from hypothesis import strategies as st

from tetris_gym import Rules
from tetris_gym.keys import DEFAULT_RULES, Key, KeyRules, KeysVectorEnv

ID = "StewTetrisKeys-v0"
OBSERVATIONS = ["flat", "board", "image"]
PLAIN = {
    "width": 4,
    "height": 6,
    "preview": 0,
    "hold": False,
    "scoring": "lines",
    "randomizer": "uniform",
    "gravity": 0,
}
BUSY = {"width": 5, "height": 9, "gravity": 1, "garbage": 2, "garbage_every": 11}


def play(env, steps=60):
    """Random keys, with resets."""
    transitions = []
    for key in np.random.default_rng(0).integers(8, size=steps):
        transitions.append(env.step(key))
        if transitions[-1][2]:
            env.reset()
    return transitions


def play_all(envs, steps):
    return [envs.step(keys) for keys in np.random.default_rng(0).integers(8, size=(steps, envs.num_envs))]


def test_the_defaults():
    env = gym.make(ID)
    assert env.rules == DEFAULT_RULES == Rules(10, 20, "bag", preview=5, hold=True, scoring="guideline")
    assert env.key_rules == KeyRules(gravity=4, lock_delay=4, garbage=0, garbage_every=0)
    obs, info = env.reset(seed=0)
    assert (obs.shape, obs.dtype, env.action_space) == ((283,), np.uint8, gym.spaces.Discrete(8))
    assert info.keys() == {"piece", "lines", "placed", "queue", "held", "score"}
    assert gym.make(ID, observation="image").observation_space.shape == (84, 60, 1)


@pytest.mark.parametrize(("observation", "rules"), [("flat", {}), ("board", BUSY), ("board", PLAIN), ("image", PLAIN)])
def test_gymnasiums_checker_gives_no_warning(observation, rules, monkeypatch):
    pytest.importorskip("pygame")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(ID, observation=observation, **rules).unwrapped)


def test_the_id_resolves_in_a_fresh_process():
    code = f"import gymnasium as gym; gym.make('tetris_gym:{ID}').reset(); gym.make_vec('tetris_gym:{ID}', 2).reset()"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_seed_replays_the_game_and_its_garbage():
    env, games = gym.make(ID, **BUSY), []
    for seed in 0, 1, 0:
        games.append([env.reset(seed=seed), *play(env)])
    assert data_equivalence(games[0], games[2], exact=True) and not data_equivalence(games[0], games[1], exact=True)


@pytest.mark.parametrize("observation", OBSERVATIONS)
def test_returned_data_are_plain_and_never_change(observation):
    env, kept = gym.make(ID, observation=observation), []
    env.reset(seed=0)
    for key in 1, np.int8(3), np.array(6), Key.HOLD, np.uint64(2), 6:
        transition = env.step(key)
        kept.append((transition, copy.deepcopy(transition)))
        assert list(map(type, transition[1:])) == [float, bool, bool, dict] and transition[0] in env.observation_space
    assert all(data_equivalence(*pair, exact=True) for pair in kept)


@pytest.mark.parametrize("observation", OBSERVATIONS)
def test_snapshots_and_copies_play_on_as_the_original(observation):
    env = gym.make(ID, observation=observation, **BUSY)
    env.reset(seed=0)
    obs, *_, info = [env.step(key) for key in (1, 6, 7, 0, 3)][-1]
    state, twins = env.clone_state(), [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    future = play(env)
    for snapshot in state, pickle.loads(pickle.dumps(state)):
        assert data_equivalence(env.restore_state(snapshot), (obs, info), exact=True)
        assert data_equivalence(play(env), future, exact=True) and hash(snapshot) == hash(state)
    assert all(data_equivalence(play(twin), future, exact=True) for twin in twins)
    assert data_equivalence(env.restore_state(state, seed=1), (obs, info), exact=True)  # the future leaves no trace
    assert not data_equivalence(play(env), future, exact=True)


def test_the_image_shows_the_board_and_the_falling_piece():
    env = gym.make(ID, observation="image", **BUSY)
    env.reset(seed=0)
    for key in np.random.default_rng(0).integers(8, size=200):
        image, _, terminated, _, _ = env.step(key)
        state = env.clone_state()
        expected = np.pad(255 * state.board, ((1, 0), (0, 0)), constant_values=64)
        for row, column in state.falling:
            if row >= -1:
                expected[1 + row, column] = 160
        assert np.array_equal(image[:40, :20, 0], expected.repeat(4, 0).repeat(4, 1))
        assert np.array_equal(image, copy.deepcopy(env).restore_state(state)[0])
        if terminated:
            env.reset()


def test_rendering(monkeypatch):
    options = {"width": 6, "height": 4, "preview": 2, "randomizer": "sequence", "tetrominoes": "ITSZ"}
    text, picture = (gym.make(ID, render_mode=mode, **options) for mode in ("ansi", "rgb_array"))
    for env in text, picture:
        env.reset(), env.step(Key.DROP)
    assert text.render() == "piece T  next SZ  hold -  lines 0  score 0\n  @   \n.@@@..\n......\n......\n.####.\n"
    before, _ = picture.render(), picture.step(Key.DOWN)
    rows, columns = (picture.render() != before).any(2).nonzero()
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (0, 16 + 2 * 28 - 2, 16 + 28 + 1, 16 + 4 * 28 - 2)

    pygame = pytest.importorskip("pygame")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    window = gym.make(ID, render_mode="human", **options)
    window.reset(), window.step(Key.DROP)
    assert np.array_equal(pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1), before)
    window.close()


def test_gymnasiums_play_finds_the_keys():
    pytest.importorskip("pygame")
    code = f"""
import gymnasium as gym, pygame
from gymnasium.utils.play import play
codes = [pygame.K_LEFT, pygame.K_RIGHT, pygame.K_UP, pygame.K_z, pygame.K_DOWN, pygame.K_SPACE, pygame.K_c]
pressed = []
def press_the_next(before, after, action, *rest):
    if pressed:
        pygame.event.post(pygame.event.Event(pygame.KEYUP, key=codes.pop(0)))
    pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=codes[0]) if codes else pygame.event.Event(pygame.QUIT))
    pressed.append(action)
play(gym.make("tetris_gym:{ID}", render_mode="rgb_array"), fps=1000, callback=press_the_next)
assert pressed == list(range(8)), pressed
"""
    subprocess.run([sys.executable, "-c", "import os; os.environ['SDL_VIDEODRIVER'] = 'dummy'" + code], check=True)


@pytest.mark.parametrize(("limit", "rules"), [(None, PLAIN), (25, BUSY)])
@pytest.mark.parametrize("observation", OBSERVATIONS)
@pytest.mark.parametrize("mode", AutoresetMode)
def test_gives_the_trajectories_of_sync_vector_env(mode, observation, limit, rules):
    options = {"observation": observation, "max_episode_steps": limit, **rules}
    count = 67 if observation == "flat" else 5  # the engine takes 64 games at a time
    native = gym.make_vec(ID, count, autoreset_mode=mode, **options)
    plain = gym.make_vec(ID, count, "sync", {"autoreset_mode": mode}, **options)
    assert isinstance(native, KeysVectorEnv) and native.metadata["autoreset_mode"] is mode
    assert (native.observation_space, native.action_space) == (plain.observation_space, plain.action_space)
    assert data_equivalence(native.reset(seed=3), plain.reset(seed=3), exact=True)
    endings = np.zeros(2, int)
    for step, keys in enumerate(np.random.default_rng(0).integers(8, size=(100, count))):
        transition = native.step(keys)
        assert data_equivalence(transition, plain.step(keys), exact=True)
        endings += transition[2].sum(), (transition[3] & ~transition[2]).sum()
        ended = transition[2] | transition[3]
        if ended.any() and (mode is AutoresetMode.DISABLED or step % 5 == 0):
            resets = [
                envs.reset(seed=step if step % 2 else None, options={"reset_mask": ended}) for envs in (native, plain)
            ]
            assert data_equivalence(*resets, exact=True)
    assert endings[0] > 3 and bool(endings[1]) == bool(limit)
    assert native.call("clone_state") == plain.call("clone_state")
    assert data_equivalence(native.reset(options={"piece": "T"}), plain.reset(options={"piece": "T"}), exact=True)


def test_a_vector_environment_renders_each_game():
    frames = []
    for mode in "vector_entry_point", "sync":
        envs = gym.make_vec(ID, 3, mode, render_mode="ansi")
        envs.reset(seed=4), play_all(envs, 9)
        frames.append(envs.render())
    assert frames[0] == frames[1] and len(set(frames[0])) == 3


def test_threads_change_nothing():
    one, three = (gym.make_vec(ID, 9001, jobs=jobs, **PLAIN) for jobs in (1, 3))
    assert data_equivalence(one.reset(seed=0), three.reset(seed=0), exact=True)
    assert data_equivalence(play_all(one, 25), play_all(three, 25), exact=True)


def test_vector_snapshots_and_copies_keep_games_and_time_limits():
    envs = gym.make_vec(ID, 20, max_episode_steps=15, **BUSY)
    envs.reset(seed=0)
    observations, *_ = play_all(envs, 13)[-1]
    state, twin = envs.clone_state(), copy.deepcopy(envs)
    future = play_all(envs, 40)
    assert np.array_equal(envs.restore_state(state)[0], observations)
    assert data_equivalence(play_all(envs, 40), future, exact=True)
    assert data_equivalence(play_all(twin, 40), future, exact=True)
    with pytest.raises(ValueError, match="does not hold 3 game"):
        gym.make_vec(ID, 3, **BUSY).restore_state(state)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"gravity": -1}, "gravity .* 0 to 1,000"),
        ({"gravity": 0.5}, "gravity"),
        ({"lock_delay": 1001}, "lock_delay"),
        ({"garbage": 20}, "garbage .* at most 19"),
        ({"garbage_every": True}, "garbage_every"),
        ({"preview": 0}, "hold needs a preview"),
        ({"observation": "features"}, "flat, board, image"),
        ({"levels": 3}, "unknown keyword 'levels'.* lock_delay"),
    ],
)
def test_bad_arguments(options, cause):
    for make in gym.make, gym.make_vec:
        with pytest.raises((ValueError, TypeError), match=cause):
            make(ID, **options)


def test_bad_calls_leave_the_game_as_it_is():
    env, other = gym.make(ID), gym.make(ID, gravity=3)
    placements = gym.make("StewTetris-v0", **vars(DEFAULT_RULES))
    with pytest.raises(ResetNeeded):
        env.step(0)
    env.reset(seed=0), other.reset(), placements.reset()
    state = env.clone_state()
    for call, cause in [
        (lambda: env.step(8), "outside the action space"),
        (lambda: env.step(1.0), "whole number"),
        (lambda: env.reset(seed=1, options={"board": np.eye(20, 10, 4, int)}), "would start on filled cells"),
        (lambda: env.reset(options={"board": np.ones((20, 10))}), "is full"),
        (lambda: env.restore_state(other.clone_state()), "other rules .*gravity=3"),
        (lambda: env.restore_state(placements.clone_state()), "not be a GameState"),
        (lambda: env.restore_state(state._replace(data=state.data[1:])), "damaged"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
        assert env.clone_state() == state
    while not env.step(Key.DROP)[2]:
        pass
    with pytest.raises(ResetNeeded):
        env.step(0)


@settings(max_examples=60)
@given(st.sampled_from([(4, 4), (10, 20), (16, 50)]), st.sampled_from(OBSERVATIONS), st.integers(0, 1 << 30))
def test_an_edited_state_is_refused_or_plays_on_within_the_rules(size, observation, seed):
    rng = np.random.default_rng(seed)
    rules = {"gravity": rng.choice([0, 1, 4]), "garbage_every": rng.choice([0, 3]), "garbage": size[1] // 2}
    rules |= {"overflow": rng.choice(["before_clear", "after_clear"]), "randomizer": rng.choice(["bag", "nes"])}
    env = gym.make(ID, width=size[0], height=size[1], observation=observation, render_mode="ansi", **rules)
    env.reset(seed=seed)
    state, accepted = env.clone_state(), 0
    for _ in range(60):
        data = np.frombuffer(state.data, np.uint8).copy()
        places = rng.choice([0, 4, 8, *rng.integers(len(data), size=5)], rng.integers(1, 4))
        data[places] = rng.choice([0, 1, 2, 3, 127, 255, size[1] + rng.integers(5), rng.integers(256)], len(places))
        try:
            env.restore_state(state._replace(data=data.tobytes()))
            accepted += 1
            for key in rng.integers(8, size=8):
                obs = env.step(key)[0]
        except ResetNeeded:
            continue
        except ValueError as error:
            assert "state" in str(error)
            continue
        assert obs in env.observation_space and env.render()
        env.restore_state(env.clone_state())
    assert accepted


def test_random_keys_on_full_boards_reach_only_states_that_can_be_restored():
    for width, height in (4, 4), (5, 7), (16, 50):
        options = {"width": width, "height": height, "garbage": height - 1, "overflow": "after_clear", "gravity": 9}
        envs = gym.make_vec(ID, 256, lock_delay=50, garbage_every=200, **options)
        envs.reset(seed=0)
        for keys in np.random.default_rng(0).choice([1, 2, 3, 4, 5] * 8 + [6, 7], (300, 256)):
            obs = envs.step(keys)[0]
            assert np.array_equal(envs.restore_state(envs.clone_state())[0], obs)


def test_memory_does_not_grow_with_the_length_of_a_game():
    env = gym.make(ID, width=4, tetrominoes="I")  # each piece clears its own row
    env.reset(seed=0)
    size = len(env.clone_state().data)
    tracemalloc.start()
    used = []
    for steps in 100, 50_000:
        for _ in range(steps):
            env.step(Key.DROP)
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert used[1] - used[0] < 5_000 and len(env.clone_state().data) == size and env.clone_state().lines == 50_100
