import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode

from tetris_gym import TetrisVectorEnv


def make(count=5, **options):
    return gym.make_vec("StewTetris-v0", count, **options)


def choose(rng, masks):
    """Random safe actions, and now and then any action."""
    return (rng.random(masks.shape) + masks * (rng.random((len(masks), 1)) < 0.95)).argmax(1)


def play(envs, steps):
    rng = np.random.default_rng(0)
    return [envs.step(choose(rng, envs.action_masks())) for _ in range(steps)]


@pytest.mark.parametrize(("limit", "rules"), [(None, {}), (6, {}), (9, {"preview": 2, "hold": True, "scoring": "nes"})])
@pytest.mark.parametrize("observation", ["features", "board", "afterstates", "image"])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_gives_the_trajectories_of_sync_vector_env(mode, observation, limit, rules):
    options = {"width": 5, "height": 7, "observation": observation, "randomizer": "bag", "max_episode_steps": limit}
    options |= rules
    native = make(autoreset_mode=mode, **options)
    plain = make(vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode}, **options)
    assert isinstance(native, TetrisVectorEnv) and native.metadata["autoreset_mode"] is mode
    assert (native.observation_space, native.action_space) == (plain.observation_space, plain.action_space)
    assert data_equivalence(native.reset(seed=3), plain.reset(seed=3), exact=True)
    rng, endings = np.random.default_rng(0), 0
    for step in range(120):
        actions = choose(rng, native.action_masks())
        transition = native.step(actions)
        assert data_equivalence(transition, plain.step(actions), exact=True)
        assert transition[0] in native.observation_space
        ended = transition[2] | transition[3]
        endings += ended.sum()
        if ended.any() and (mode is AutoresetMode.DISABLED or step % 5 == 0):
            seed = [None, step, None, 1, 2] if step % 2 else None
            resets = [envs.reset(seed=seed, options={"reset_mask": ended}) for envs in (native, plain)]
            assert data_equivalence(*resets, exact=True)
    assert endings > 30
    assert data_equivalence(native.reset(options={"piece": "T"}), plain.reset(options={"piece": "T"}), exact=True)


def test_the_step_that_resets_is_no_transition():
    envs = make(2)
    envs.reset(seed=0, options={"piece": "O"})
    assert envs.step([33, 0])[2].tolist() == [True, False]
    _, rewards, terminated, truncated, _ = envs.step([33, 0])
    assert not (rewards[0] or terminated[0] or truncated[0])
    assert not envs.simulator.boards(envs.clone_state())[0].any()


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_threads_change_nothing(mode):
    one, two = (make(1500, width=4, autoreset_mode=mode, jobs=jobs) for jobs in (1, 3))
    assert data_equivalence(one.reset(seed=0), two.reset(seed=0), exact=True)
    assert data_equivalence(play(one, 8), play(two, 8), exact=True)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_snapshots_and_copies_keep_games_and_time_limits(mode):
    envs = make(20, max_episode_steps=7, autoreset_mode=mode)
    envs.reset(seed=0)
    observations, *_ = play(envs, 7)[-1]
    state, twin = envs.clone_state(), copy.deepcopy(envs)
    future = play(envs, 20)
    assert np.array_equal(envs.restore_state(state)[0], observations)
    assert data_equivalence(play(envs, 20), future, exact=True)
    assert data_equivalence(play(twin, 20), future, exact=True)
    assert np.array_equal(envs.restore_state(state, seed=1)[0], observations)
    assert not data_equivalence(play(envs, 20), future, exact=True)
    with pytest.raises(ValueError, match="does not hold 3 game"):
        make(3).restore_state(state)


@pytest.mark.parametrize(
    "actions",
    [[0] * 4, [[0] * 5], [0, 0, 0, 0, 34], [0, 0, 0, 0, -1], [0.0] * 5, 0, np.full(5, 2**63, np.uint64), None],
)
def test_bad_actions_raise_before_any_game_moves(actions):
    envs = make()
    envs.reset(seed=0)
    before = envs.clone_state()
    with pytest.raises(ValueError, match="action"):
        envs.step(actions)
    assert envs.clone_state() == before


def test_a_finished_game_needs_a_reset_when_autoreset_is_off():
    envs = make(2, autoreset_mode=AutoresetMode.DISABLED)
    with pytest.raises(ResetNeeded):
        envs.reset(options={"reset_mask": np.array([True, False])})
    envs.reset(seed=0, options={"piece": "O"})
    envs.step([0, 33])
    before = envs.clone_state()
    with pytest.raises(ResetNeeded, match="game 1 is over"):
        envs.step([0, 0])
    assert envs.clone_state() == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"count": 10**9}, "num_envs .* 1 to 1,048,576"),
        ({"count": 10**6, "observation": "afterstates"}, "num_envs"),
        ({"max_episode_steps": 0}, "max_episode_steps"),
        ({"autoreset_mode": "never"}, "AutoresetMode"),
        ({"render_mode": "human"}, "render_mode"),
    ],
)
def test_bad_arguments(options, cause):
    with pytest.raises(ValueError, match=cause):
        make(**options)


def test_gymnasium_wrappers_count_the_episodes():
    envs = gym.wrappers.vector.RecordEpisodeStatistics(make(8, width=4))
    _, info = envs.reset(seed=0)
    rng, lines = np.random.default_rng(0), []
    for _ in range(60):
        _, _, terminated, _, info = envs.step(choose(rng, info["action_mask"]))
        lines += info["lines"][terminated].tolist()
    assert sum(lines) > 0 and list(envs.return_queue) == lines[-100:]


@pytest.mark.parametrize(
    "name", ["action_masks", "clone_state", "afterstates", "placements", "render", "np_random_seed", "rules"]
)
def test_call_gives_what_each_game_has(name):
    results = []
    for mode in ("vector_entry_point", "sync"):
        envs = gym.make_vec(
            "StewTetris-v0", 3, mode, render_mode="ansi", preview=1, hold=True, disable_env_checker=True
        )
        _, info = envs.reset(seed=4)
        envs.step(info["action_mask"].argmax(1))
        results.append(envs.call(name))
    np.testing.assert_equal(*results)


def test_episode_statistics_are_right_in_the_default_mode():
    envs = gym.make_vec("StewTetris-v0", 1, max_episode_steps=3)
    envs = gym.wrappers.vector.RecordEpisodeStatistics(envs)
    _, info = envs.reset(seed=0)
    for _ in range(11):
        *_, info = envs.step(info["action_mask"].argmax(1))
    assert list(envs.length_queue) == [3, 3, 3]


def test_a_simulators_states_can_be_restored():
    envs, game = gym.make_vec("StewTetris-v0", 3), gym.make("StewTetris-v0")
    states, _ = envs.simulator.play(envs.simulator.new_games(3, seed=0), -np.ones(8), 5)
    expected = envs.simulator.afterstates(states).features
    assert np.array_equal(envs.restore_state(states)[0], expected)
    for one in (states[1], states[1:2]):
        assert np.array_equal(game.restore_state(one)[0], expected[1])
        assert game.clone_state().data == one.tobytes()
    with pytest.raises(ValueError, match="1 game"):
        game.restore_state(states)
    with pytest.raises(ValueError, match="other rules"):
        gym.make("StewTetris-v0", width=8).restore_state(states[0])


def arrays_in(result):
    if isinstance(result, np.ndarray) and result.dtype != object:
        return [result]
    parts = result.values() if isinstance(result, dict) else result
    return [array for part in parts if part is not None for array in arrays_in(part)]


def test_no_later_step_changes_a_view_that_is_held():
    envs, rng, held = make(autoreset_mode="SameStep", width=4, height=4), np.random.default_rng(0), []
    envs.reset(seed=0)
    for _ in range(20):
        held += [(array[1:], array[1:].copy()) for array in arrays_in(envs.step(rng.integers(10, size=5)))]
    assert all(np.array_equal(view, copy) for view, copy in held)


def test_an_array_that_was_changed_and_let_go_spoils_no_step():
    envs, twin = make(autoreset_mode="SameStep"), make(autoreset_mode="SameStep")
    envs.reset(seed=0)
    twin.reset(seed=0)
    for step, actions in enumerate(np.random.default_rng(0).integers(34, size=(20, 5))):
        results = envs.step(actions)
        assert data_equivalence(results, twin.step(actions), exact=True)
        for array in arrays_in(results):
            array[...] = 1
            array.flags.writeable = step % 3 > 0
