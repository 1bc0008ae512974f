"""A user's function that computes a built-in feature must change nothing."""

import copy
import functools
import pickle
import threading
import traceback

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

from tetris_gym import Rules, Simulator, TetrisEnv, TetrisVectorEnv
from tetris_gym.features import feature_list, feature_names


def bumps(after):
    return np.abs(np.diff(after.heights, axis=1)).sum(1)


def gaps(after):
    return (np.maximum.accumulate(after.boards, axis=1) - after.boards).sum((1, 2))


def cleared(after):
    return after.lines


OWN = [gaps, "landing_height", bumps, "row_transitions", cleared]
BUILT_IN = ["holes", "landing_height", "bumpiness", "row_transitions", "lines"]
WEIGHTS = [-4.1, -1.3, -0.7, -0.9, 0.3]
RULES = [Rules(), Rules(16, 5, "bag", "after_clear"), Rules(4, 5, preview=1, hold=True, scoring="nes")]


@pytest.mark.parametrize("rules", RULES, ids=str)
def test_every_method_of_the_simulator(rules):
    def results(features):
        simulator = Simulator(rules, features, jobs=2)
        by_game = np.random.default_rng(0).normal(WEIGHTS, 1, (140, 5))
        states, placed = simulator.play(simulator.new_games(140, seed=0), by_game, 12)
        pieces = np.arange(140) % 7
        return [
            *(states, placed),
            *simulator.play(states[:20], WEIGHTS, 60),
            *simulator.play(states[:20], [-1, 0, -1, 0, 0], 60),  # with many ties
            *simulator.afterstates(states),
            *simulator.afterstates(states, pieces),
            *simulator.shortlist(states, WEIGHTS, rules.actions),
            *simulator.shortlist(states, WEIGHTS, 2, pieces),
            *simulator.rollouts(states[:8], WEIGHTS, 5, 2, discount=0.9, seed=1),
            *simulator.play(states[:20], WEIGHTS, 20, look_ahead=False),
            *simulator.afterstates(states[:0]),
            simulator.calls,
        ]

    np.testing.assert_equal(results(OWN), results(BUILT_IN))


@pytest.mark.usefixtures("kernel")
def test_looking_ahead_on_the_widest_board():
    own, plain = (Simulator(Rules(16, 6, preview=2, hold=True), features) for features in (OWN, BUILT_IN))
    games = plain.new_games(2, seed=0)
    np.testing.assert_equal(own.play(games, WEIGHTS, 5), plain.play(games, WEIGHTS, 5))


@pytest.mark.parametrize("rules", RULES, ids=str)
@pytest.mark.parametrize("mode", [None, "NextStep", "SameStep"])
def test_the_environments(rules, mode):
    def results(features):
        if mode is None:
            env = TetrisEnv(features=features, **vars(rules))
        else:
            env = TetrisVectorEnv(5, features=features, autoreset_mode=mode, max_episode_steps=6, **vars(rules))
        seen, rng = [env.reset(seed=0)], np.random.default_rng(0)
        for _ in range(40):
            masks = env.action_masks()
            seen += [tuple(env.afterstates()), env.step((rng.random(masks.shape) + masks).argmax(-1))]
            if mode is None and seen[-1][2]:
                seen.append(env.reset())
        seen.append(pickle.loads(pickle.dumps(env)).restore_state(env.clone_state()))
        return tuple(seen)

    assert data_equivalence(results(OWN), results(BUILT_IN), exact=True)


@pytest.mark.filterwarnings("ignore:.*infinity")
def test_a_feature_may_be_negative_and_huge():
    env = gym.make("StewTetris-v0", features=["holes", lambda after: -1e30 * bumps(after)])
    check_env(env.unwrapped)
    obs, _ = copy.deepcopy(env).reset(seed=0)
    assert obs in env.observation_space and obs.min() <= -1e30
    simulator = Simulator(features=[lambda after: np.full(len(after), 3e38), lambda after: np.full(len(after), -3e38)])
    assert simulator.play(simulator.new_games(1, seed=0), [1000, 1], 2)[1] == 2  # though every sum overflows


def test_sets_extend():
    bcts = feature_names("bcts", 10)
    assert feature_names("bcts,max_height", 10) == feature_names(["bcts", "max_height"], 10) == (*bcts, "max_height")
    assert feature_names("bcts, dt", 10) == (*bcts, "well_runs", "pattern_diversity")
    listed = feature_list(["bcts", bumps], 10)
    assert listed == feature_list(listed, 10) == (*bcts, bumps)
    assert feature_list(bumps, 10) == (bumps,)


class Column:
    def __call__(self, after):
        return after.heights[:, 0]


def test_names():
    features = [bumps, lambda _: 0, lambda _: 1, Column(), functools.partial(gaps), functools.partial(gaps)]
    assert feature_names(features, 10) == ("bumps", "feature_1", "feature_2", "Column", "gaps_4", "gaps_5")
    holes = functools.wraps(gaps)(lambda after: -gaps(after))
    holes.__name__ = "holes"
    assert TetrisEnv(features=[holes]).observation_space.low.max() == -np.inf
    for features in (["bcts", holes], [bumps, bumps], "bcts,holes"):
        with pytest.raises(ValueError, match="listed twice"):
            feature_list(features, 10)
    with pytest.raises(ValueError, match="at most 64"):
        feature_list([Column() for _ in range(65)], 10)


def test_a_function_may_keep_and_change_what_it_gets_and_runs_in_the_calling_thread():
    kept, threads, reused = [], set(), np.zeros(10_000, np.float32)

    def vandal(after):
        threads.add(threading.get_ident())
        kept.append((after, after.heights.sum(1)))
        reused[: len(after)] = after.heights.max(1)
        after.heights[:] = after.lines[:] = -1
        return reused[: len(after)]

    def sharer(after):
        reused[: len(after)] = bumps(after)
        return reused[: len(after)]

    own, plain = Simulator(features=[vandal, sharer], jobs=2), Simulator(features="max_height,bumpiness")
    games = own.new_games(2100, seed=0)
    np.testing.assert_equal(own.play(games, [-1, -1], 3), plain.play(games, [-1, -1], 3))
    np.testing.assert_equal(own.shortlist(games, [-1, -1], 2), plain.shortlist(games, [-1, -1], 2))
    assert threads == {threading.get_ident()}
    for after, totals in kept[::20]:
        assert np.array_equal(np.maximum.accumulate(after.boards, axis=1).sum((1, 2)), totals)


USES = [
    lambda features: TetrisEnv(features=features).reset(),
    lambda features: TetrisVectorEnv(2, features=features).reset(),
    lambda features: (simulator := Simulator(features=features)).play(simulator.new_games(2), [1]),
    lambda features: (simulator := Simulator(features=features)).rollouts(simulator.new_games(2), [1], 2),
]


@pytest.mark.parametrize("use", USES)
def test_an_error_keeps_its_type_and_traceback(use):
    def broken(after):
        return {}["missing"]

    with pytest.raises(KeyError) as caught:
        use([broken])
    assert caught.value.__notes__ == ["This was raised by the feature 'broken'."]
    assert traceback.extract_tb(caught.tb)[-1].name == "broken"


@pytest.mark.parametrize("use", USES[::2])
@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (lambda count: np.zeros((count, 1)), r"shape \(\d+, 1\)"),
        (lambda count: 1, r"shape \(\)"),
        (lambda count: None, "None"),
        (lambda count: ["1"] * count, "<U1"),
        (lambda count: [[1], [1, 2]], "no array"),
        (lambda count: np.full(count, np.nan), "NaN"),
        (lambda count: np.full(count, -1e39), "too large"),
    ],
)
def test_a_wrong_result_is_refused_by_name(use, result, cause):
    def wrong(after):
        return result(len(after))

    with pytest.raises(ValueError, match=f"feature 'wrong' .*{cause}"):
        use([wrong])
