"""Nothing that reaches compiled code may crash it: damaged states, odd arrays, threads that share an environment."""

import contextlib
import dataclasses
import sys
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from tetris_gym import GameState, Rules, Simulator, TetrisEnv, TetrisVectorEnv

WEIGHTS = np.array([-2.0, -2, -1, -1, -1, -1, 1, 0])
RULES = st.builds(
    Rules,
    st.integers(4, 16),
    st.integers(4, 50),
    st.sampled_from(["uniform", "bag", "nes", "sequence"]),
    st.just("after_clear"),
).flatmap(lambda rules: st.sampled_from([rules, dataclasses.replace(rules, preview=2, hold=True)]))


@settings(max_examples=150)
@given(rules=RULES, changes=st.lists(st.tuples(st.integers(0, 143), st.integers(0, 255)), max_size=6))
def test_a_damaged_state_is_refused_or_is_a_position(rules, changes):
    game = TetrisEnv(**vars(rules), observation="afterstates")
    game.reset(seed=0)
    data = bytearray(game.clone_state().data)
    for place, value in changes:
        data[place % len(data)] = value
    state = GameState(rules, bytes(data))
    try:
        obs, info = game.restore_state(state)
    except ValueError as error:
        assert "the state" in str(error)
        with pytest.raises(ValueError, match="the state"):
            game.simulator.play(state, WEIGHTS, 5)
        return
    assert obs in game.observation_space and not game.afterstates().boards.all(2).any()
    assert np.array_equal(game.simulator.rollouts(state, WEIGHTS, 30, look_ahead=False).mask[0], info["action_mask"])
    game.simulator.play(game.simulator.deal_again(state), WEIGHTS, 5)
    game.simulator.observe(state, "image")


def odd_copies(array):
    yield array.astype(array.dtype.newbyteorder())
    yield np.asfortranarray(array)
    yield array.repeat(2, axis=0)[::2]
    yield array[::-1].copy()[::-1]
    yield np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)  # read-only, unaligned


def test_odd_layouts_give_the_plain_result():
    simulator, rng = Simulator(), np.random.default_rng(0)
    boards = (rng.random((6, 10, 10)) < 0.5) & (np.arange(10)[:, None] > 5)
    indices, weights = rng.integers(7, size=6), rng.normal(size=(6, 8))

    def results(boards, states, indices, weights, candidates):
        envs = TetrisVectorEnv(6)
        envs.reset(seed=indices, options={"board": boards[0]})
        return [
            envs.step(indices)[0],
            simulator.from_boards(boards, indices, seed=0),
            *simulator.step(states, indices),
            *simulator.shortlist(states, weights[0], 3, indices),
            *simulator.play(states, weights, 20),
            *simulator.rollouts(states, weights[1], 3, candidates=candidates, seed=0),
        ]

    plain = (
        boards.astype(float),
        simulator.from_boards(boards, seed=0),
        indices,
        weights,
        rng.integers(2, size=(6, 34)),
    )
    expected = results(*plain)
    for odd in zip(*map(odd_copies, plain), strict=True):
        assert all(map(np.array_equal, results(*odd), expected))


@settings(max_examples=60)
@given(
    arrays.arrays(
        st.one_of(arrays.scalar_dtypes(), arrays.unicode_string_dtypes(max_len=2), arrays.array_dtypes(max_size=2)),
        st.sampled_from([(), (0,), (2,), (8,), (2, 8), (4, 4), (2, 10), (2, 4, 4)]),
    )
)
def test_any_array_anywhere_is_used_or_refused_by_name(array):
    game, envs = TetrisEnv(4, 4), TetrisVectorEnv(2, 4, 4)
    simulator = game.simulator
    states = simulator.new_games(2)
    calls = {
        "action": (lambda: game.step(array), lambda: envs.step(array), lambda: simulator.step(states, array)),
        "board|piece": (lambda: game.reset(options={"board": array}), lambda: simulator.from_boards(array)),
        "piece": (lambda: game.reset(options={"piece": array}), lambda: simulator.afterstates(states, array)),
        "weights": (lambda: simulator.play(states, array, 9), lambda: simulator.shortlist(states, array, 2)),
        "state": (
            lambda: game.restore_state(array),
            lambda: envs.restore_state(array),
            lambda: simulator.boards(array),
        ),
        "candidates": (lambda: simulator.rollouts(states, WEIGHTS, 2, candidates=array),),
        "seed": (
            lambda: game.reset(seed=array),
            lambda: envs.reset(seed=array),
            lambda: simulator.reseed(states, array),
        ),
    }
    for cause, group in calls.items():
        for call in group:
            game.reset()
            envs.reset()
            try:
                call()
            except ValueError as error:
                assert any(word in str(error) for word in cause.split("|"))


@pytest.mark.parametrize("count", [None, 16, 1100])
def test_threads_that_share_an_environment(count):
    options = {"width": 4, "height": 5, "observation": "afterstates"}
    env = gym.make_vec("StewTetris-v0", count, jobs=2, **options) if count else gym.make("StewTetris-v0", **options)
    env.reset(seed=0)
    state = env.clone_state()

    def use(seed):
        rng = np.random.default_rng(seed)
        moves = (lambda: env.step(rng.integers(10, size=count)), env.reset, lambda: env.restore_state(state))
        for move in rng.choice(3, 100 if count else 2000, p=[0.8, 0.1, 0.1]):
            with contextlib.suppress(ResetNeeded):
                try:
                    moves[move]()
                except RuntimeError as error:
                    assert "another thread" in str(error)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(use, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert not env.simulator.boards(env.clone_state()).all(2).any()
