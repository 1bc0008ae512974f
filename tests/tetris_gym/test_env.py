import copy
import pickle
import subprocess
import sys
import warnings
from collections import Counter

import gymnasium as gym
import naive_tetris as naive
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence

from agents import load_policy
from tetris_gym import PIECES, GameState

OBSERVATIONS = ["features", "board", "afterstates"]
BCTS = load_policy("bcts")


def make(**options):
    return gym.make("StewTetris-v0", **options)


def play(env, steps):
    """Good moves, whatever the observation. Returns the transitions."""
    transitions = []
    for _ in range(steps):
        after = env.unwrapped.afterstates()
        transitions.append(env.step(BCTS(after.features, after.mask)))
    return transitions


def pieces(env, steps):
    return [info["piece"] for *_, info in play(env, steps)]


@pytest.mark.parametrize("observation", OBSERVATIONS)
@pytest.mark.parametrize("options", [{}, {"width": 4, "height": 4, "features": "bertsekas", "randomizer": "bag"}])
def test_gymnasium_checker_gives_no_warning(observation, options, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    env = make(observation=observation, **options).unwrapped
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for seed in range(8):  # it ignores the mask, so some seeds play masked actions
            env.action_space.seed(seed)
            check_env(env, skip_render_check=seed > 0 or observation != "features")


def test_the_id_resolves_in_a_fresh_process_that_loads_nothing_heavy():
    code = """
import sys, gymnasium
gymnasium.make("tetris_gym:StewTetris-v0").reset()
print([name for name in ("torch", "scipy", "matplotlib", "PIL", "pandas") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("overflow", ["before_clear", "after_clear"])
@pytest.mark.parametrize("observation", OBSERVATIONS)
def test_whole_games_follow_the_naive_game(observation, overflow):
    env, rng = make(width=5, height=6, observation=observation, overflow=overflow), np.random.default_rng(0)
    game = env.unwrapped
    for seed in range(6):
        (obs, info), board, total, terminated = env.reset(seed=seed), naive.draw([], 5, 6), 0, False
        while not terminated:
            expected = [naive.drop(board, *placement, overflow) for placement in game.placements()]
            safe = [action for action, one in enumerate(expected) if one]
            assert info["action_mask"].nonzero()[0].tolist() == game.action_masks().nonzero()[0].tolist() == safe
            assert obs in env.observation_space
            action = rng.choice(safe)
            if observation == "features":
                assert obs[action].tolist() == [expected[action].features[name] for name in game.feature_names]
            elif observation == "board":
                assert (obs["board"].tolist(), obs["piece"]) == (board, info["piece"])
            else:
                assert obs[action].tolist() == expected[action].board
            obs, reward, terminated, truncated, info = env.step(action)
            board, total = expected[action].board, total + expected[action].lines
            assert (reward, truncated, info["lines"]) == (expected[action].lines, False, total)
            assert terminated == naive.is_lost(board, PIECES[info["piece"]], overflow)
        assert not info["action_mask"].any() and not info["illegal_action"]


def splitmix_pieces(seed, count):
    """The piece generator as docs/reference/game.md defines it."""

    def scramble(x):
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        return x ^ x >> 31

    states = ((scramble(seed) + step * 0x9E3779B97F4A7C15) % 2**64 for step in range(1, count + 1))
    return [(scramble(state) >> 32) * 7 >> 32 for state in states]


@pytest.mark.parametrize("seed", [0, 1, np.int32(5), 2**64 - 1])
def test_a_seed_gives_the_same_pieces_everywhere(seed):
    env = make()
    for _ in range(2):
        assert [env.reset(seed=seed)[1]["piece"], *pieces(env, 49)] == splitmix_pieces(int(seed), 50)


def test_unseeded_and_very_large_seeds_give_games_of_their_own():
    games = set()
    for seed in (None, None, 2**64, 2**200):
        env = make()
        env.reset(seed=seed)
        games.add(tuple(pieces(env, 30)))
    assert len(games) == 4


def test_uniform_pieces_are_even_and_independent():
    env = make(height=20)
    env.reset(seed=3)
    dealt = pieces(env, 9_800)
    pairs = Counter(zip(dealt[::2], dealt[1::2], strict=True))
    assert len(pairs) == 49
    assert sum((count - 100) ** 2 / 100 for count in pairs.values()) < 85  # chi-squared, 48 degrees, p = 0.001


def test_a_bag_deals_all_seven_in_any_order():
    env = make(height=20, randomizer="bag")
    bags = np.reshape([env.reset(seed=0)[1]["piece"], *pieces(env, 4_899)], (-1, 7))
    assert (np.sort(bags) == np.arange(7)).all()
    counts = np.array([np.bincount(place) for place in bags.T])
    assert ((counts - 100) ** 2 / 100).sum() < 80


@pytest.mark.parametrize("observation", OBSERVATIONS)
def test_returned_data_is_fresh_and_of_plain_types(observation):
    env = make(observation=observation)
    first = env.reset(seed=0)
    kept = copy.deepcopy(first)
    _, reward, terminated, truncated, info = play(env, 3)[-1]
    assert data_equivalence(first, kept, exact=True)
    assert [type(value) for value in (reward, terminated, truncated)] == [float, bool, bool]
    assert (info["action_mask"].dtype, env.unwrapped.action_masks().dtype) == (np.int8, bool)
    assert info["action_mask"][env.action_space.sample(info["action_mask"])]
    info["action_mask"][:] = 0
    assert env.unwrapped.action_masks().any()


def test_observation_bounds_are_finite():
    space = make(features="bertsekas", height=50).observation_space
    assert space.shape == (34, 21) and space.is_bounded()


@pytest.mark.parametrize("action", [3, np.int8(3), np.uint64(3), np.array(3)])
def test_kinds_of_action(action):
    env = make()
    env.reset(seed=0, options={"piece": "O"})
    env.step(action)
    assert env.unwrapped.clone_state().board[-1].tolist() == naive.draw("...##.....")[0]


@pytest.mark.parametrize("action", [-1, 34, 2**70, 1.0, "1", None, np.array([1, 2])])
def test_a_bad_action_raises_and_changes_nothing(action):
    env = make()
    env.reset(seed=0)
    before = env.unwrapped.clone_state()
    with pytest.raises(ValueError, match="action"):
        env.step(action)
    assert env.unwrapped.clone_state() == before


def test_a_masked_action_ends_the_episode():
    env = make()
    env.reset(seed=0, options={"piece": "O"})
    obs, reward, terminated, truncated, info = env.step(9)
    assert (reward, terminated, truncated, info["illegal_action"]) == (0, True, False, True)
    assert not (obs.any() or info["action_mask"].any() or env.unwrapped.afterstates().mask.any())
    with pytest.raises(ResetNeeded, match="over"):
        env.step(0)


@pytest.mark.parametrize("method", ["action_masks", "afterstates", "clone_state", "placements"])
def test_use_before_reset(method):
    with pytest.raises(ResetNeeded):
        getattr(make().unwrapped, method)()
    with pytest.raises(ResetNeeded):
        make().step(0)


def test_reset_to_a_position():
    board = naive.draw("#....####. #########.", height=10)
    env = make(observation="board", randomizer="bag", render_mode="ansi")
    obs, info = env.reset(seed=0, options={"board": np.array(board, bool), "piece": "I"})
    assert (obs["board"].tolist(), obs["piece"], info["lines"]) == (board, 0, 0)
    assert env.render() == "piece I  lines 0\n" + "..........\n" * 8 + "#....####.\n#########.\n"
    *_, info = env.step(16)
    assert info["lines"] == 1
    assert sorted([info["piece"], *pieces(env, 5)]) == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"board": np.zeros((10, 9))}, "shape"),
        ({"board": np.full((10, 10), 2)}, "0 and 1"),
        ({"board": np.full((10, 10), np.nan)}, "0 and 1"),
        ({"board": [["#"] * 10] * 10}, "0 and 1"),
        ({"board": naive.draw("########## #.........", height=10)}, "row 8 of the board is full"),
        ({"board": naive.draw(["#.#.#.#.#."] * 10), "piece": "O"}, "O has no safe placement"),
        ({"piece": "X"}, "piece"),
        ({"piece": "IO"}, "piece"),
        ({"piece": 7}, "piece"),
        ({"peace": 1}, "unknown reset option 'peace'"),
    ],
)
def test_a_bad_position_is_refused_and_the_game_goes_on(options, cause):
    env, twin = make(), make()
    env.reset(seed=0)
    twin.reset(seed=0)
    with pytest.raises(ValueError, match=cause):
        env.reset(seed=1, options=options)
    assert data_equivalence(play(env, 5), play(twin, 5), exact=True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"width": 3}, "width .* 4 to 16"),
        ({"width": 17}, "width .* 4 to 16"),
        ({"height": 10**12}, "height .* 4 to 50"),
        ({"height": 10.0}, "height"),
        ({"features": "bcs"}, "unknown feature 'bcs'"),
        ({"features": ["holes", "height_10"]}, "unknown feature 'height_10'"),
        ({"features": ["holes", "holes"]}, "twice"),
        ({"features": []}, "features"),
        ({"observation": "pixels"}, "observation"),
        ({"randomizer": "7bag"}, "randomizer"),
        ({"overflow": None}, "overflow"),
    ],
)
def test_bad_arguments(options, cause):
    with pytest.raises(ValueError, match=cause):
        make(**options)


@pytest.mark.parametrize("observation", OBSERVATIONS)
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_plays_on_as_the_original_does(duplicate, observation):
    env = make(observation=observation, randomizer="bag", max_episode_steps=30)
    duplicate(env).reset()
    env.reset(seed=0)
    play(env, 10)
    twin = duplicate(env)
    assert np.array_equal(twin.unwrapped.action_masks(), env.unwrapped.action_masks())
    assert data_equivalence(play(twin, 20), play(env, 20), exact=True)
    assert data_equivalence(twin.reset(), env.reset(), exact=True)


@pytest.mark.parametrize("randomizer", ["uniform", "bag"])
def test_a_snapshot_gives_the_same_future_again(randomizer):
    env = make(randomizer=randomizer)
    env.reset(seed=0)
    obs, *_, info = play(env, 12)[-1]
    state = env.unwrapped.clone_state()
    future = play(env, 30)
    for game in (env.unwrapped, env.unwrapped, make(randomizer=randomizer).unwrapped):
        assert data_equivalence(game.restore_state(pickle.loads(pickle.dumps(state))), (obs, info), exact=True)
        assert np.array_equal(game.action_masks(), info["action_mask"])
        assert data_equivalence(play(game, 30), future, exact=True)
    with pytest.raises(AttributeError):
        state.data = b""
    assert not state.array.flags.writeable


def test_reseeding_keeps_the_position_and_shuffles_the_bag():
    game = make(randomizer="bag").unwrapped
    dealt = [game.reset(seed=0)[1]["piece"], *pieces(game, 1)]
    state, futures = game.clone_state(), []
    for seed in (*range(20), 0):
        game.restore_state(state, seed=seed)
        assert (game.clone_state().piece, game.clone_state().board.tolist()) == (state.piece, state.board.tolist())
        futures.append(tuple(pieces(game, 5)))
        assert sorted([*dealt, *futures[-1]]) == list(range(7))
    assert len(set(futures)) > 15 and futures[0] == futures[-1]


@pytest.mark.parametrize("other", [{"width": 9}, {"height": 11}, {"randomizer": "bag"}, {"overflow": "after_clear"}])
def test_a_state_from_other_rules_is_refused(other):
    source, game = make(**other).unwrapped, make().unwrapped
    source.reset()
    with pytest.raises(ValueError, match="other rules"):
        game.restore_state(source.clone_state())
    with pytest.raises(ValueError, match=r"other rules|damaged"):
        game.restore_state(GameState(game.rules, source.clone_state().data))
    with pytest.raises(ValueError, match="other rules"):
        game.simulator.afterstates(source.clone_state())


def test_rollouts_use_up_no_time_limit_and_no_statistics():
    env = gym.wrappers.RecordEpisodeStatistics(make(max_episode_steps=20))
    env.reset(seed=0)
    for _ in range(20):
        state = env.unwrapped.clone_state()
        play(env.unwrapped, 5)
        env.unwrapped.restore_state(state)
        _, _, terminated, truncated, info = play(env, 1)[0]
    assert (terminated, truncated) == (False, True)
    assert (info["episode"]["l"], info["episode"]["r"]) == (20, info["lines"])
    assert np.array_equal(env.get_wrapper_attr("action_masks")(), info["action_mask"])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_what_a_caller_keeps_or_changes_never_comes_back():
    env, twin = (gym.make("StewTetris-v0", height=50, preview=2) for _ in range(2))
    keepers = [lambda array: array, lambda array: array[1:], memoryview]
    changes = [
        lambda array: array.setflags(write=False),
        lambda array: array.resize(1, refcheck=False),
        lambda array: setattr(array, "shape", (1, -1)),
        lambda array: setattr(array, "dtype", array.dtype.newbyteorder()),
        lambda array: setattr(array, "dtype", f"u{array.itemsize}"),
    ]
    kept, all_steps = [], [twin.reset(seed=0)]
    env.reset(seed=0)
    for turn, use in enumerate([*keepers, *changes] * 2 + [len] * 2):
        step = env.step(turn % 9)
        all_steps.append(twin.step(turn % 9))
        assert data_equivalence(step, all_steps[-1], exact=True)
        for array in (*step[0].values(), step[4]["action_mask"], step[4]["queue"]):
            result = use(array)
            if use in keepers:
                kept.append((result, np.array(result)))
    assert all(np.array_equal(*pair) for pair in kept)
