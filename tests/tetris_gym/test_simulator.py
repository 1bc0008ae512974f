import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from agents import LinearPolicy, load_policy
from tetris_gym import GameState, Rules, Simulator

WEIGHTS = load_policy("bcts").weights
SMALL = Rules(6, 7, "bag", "after_clear")


def positions(simulator, count):
    states, _ = simulator.play(simulator.new_games(count, seed=0), WEIGHTS * [1, 1, 1, 0, 1, 1, 1, 1], 9)
    return states[~states["lost"]]


def play_in_env(rules, state, policy, pieces, first_action=None):
    """The rewards, the features of the last afterstate and the last state."""
    game = gym.make("StewTetris-v0", **vars(rules), features=policy.features).unwrapped
    (obs, info), rewards = game.restore_state(GameState(rules, state.tobytes())), []
    while len(rewards) < pieces and info["action_mask"].any():
        action = policy(obs, info["action_mask"]) if rewards or first_action is None else first_action
        features = obs[action]
        obs, reward, _, _, info = game.step(action)
        rewards.append(reward)
    return rewards, features, game.clone_state().array[0]


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("rules", [Rules(), SMALL, Rules(16, 40)], ids=str)
@pytest.mark.parametrize("features", ["dt", "bertsekas"])
def test_play_is_the_environment_under_a_greedy_policy(rules, features):
    simulator = Simulator(rules, features)
    weights = np.random.default_rng(0).normal(-1, 1, (9, len(simulator.feature_names)))
    games = simulator.new_games(9, seed=0)
    ends, placed = simulator.play(games, weights, 120)
    for game in range(9):
        rewards, _, end = play_in_env(rules, games[game], LinearPolicy(weights[game], features, rules), 120)
        assert (placed[game], ends["lines"][game], ends[game]) == (len(rewards), sum(rewards), end)
    assert simulator.calls == placed.sum()


@pytest.mark.usefixtures("kernel")
def test_rollouts_are_the_environment_with_clone_and_restore():
    simulator, policy = Simulator(SMALL), LinearPolicy([-1, 0, -1, 0, 0, 0, 1, 0], rules=SMALL)
    states = positions(simulator, 5)
    simulator.calls = 0
    candidates = np.random.default_rng(0).random((len(states), SMALL.actions)) < 0.6
    rollouts = simulator.rollouts(states, policy.weights, 8, 2, discount=0.9, candidates=candidates, seed=5)
    assert np.array_equal(rollouts.mask, candidates & simulator.afterstates(states).mask)
    assert 0 < rollouts.lost[rollouts.mask].mean() < 1
    futures = simulator.reseed(states.repeat(2), seed=5).reshape(-1, 2)
    calls = 0
    for at in map(tuple, np.argwhere(rollouts.pieces)):
        rewards, features, end = play_in_env(SMALL, futures[at[0], at[2]], policy, 8, first_action=at[1])
        assert rollouts.returns[at] == pytest.approx(sum(reward * 0.9**t for t, reward in enumerate(rewards)))
        assert (rollouts.pieces[at], rollouts.states[at]) == (len(rewards), end)
        assert np.array_equal(rollouts.features[at], features)
        assert np.array_equal(rollouts.boards[at], GameState(SMALL, end.tobytes()).board)
        calls += len(rewards)
    assert simulator.calls == calls


def test_rollouts_never_see_the_real_future():
    simulator = Simulator()
    states = positions(simulator, 5)
    same_boards = (states, simulator.reseed(states, seed=1))
    assert np.array_equal(*(simulator.rollouts(games, WEIGHTS, 5, seed=2).states for games in same_boards))


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("rules", [Rules(), SMALL, Rules(16, 5)], ids=str)
def test_a_shortlist_is_the_safe_afterstates_in_order(rules):
    simulator, weights = Simulator(rules), np.array([-1, -1, -2, -1, -1, -1, 1, -1])
    states = positions(simulator, 60)
    pieces = np.arange(len(states)) % 7
    simulator.calls = 0
    after, best = simulator.afterstates(states, pieces), simulator.shortlist(states, weights, rules.actions, pieces)
    assert simulator.calls == 2 * len(states)
    for i in range(len(states)):
        order = np.argsort(np.where(after.mask[i], -after.features[i] @ weights, np.inf), kind="stable")
        assert best.actions[i].tolist() == np.where(after.mask[i, order], order, -1).tolist()
        assert np.array_equal(best.features[i], after.features[i, order])
        assert np.array_equal(best.lines[i], after.lines[i, order])
        assert np.array_equal(best.rows[i], after.boards[i, order, ::-1] @ (1 << np.arange(rules.width)))


@pytest.mark.parametrize("scale", [0.37, 1e-300, 3e300])
def test_only_the_ratios_of_weights_matter_even_for_ties(scale):
    simulator = Simulator()
    games = simulator.new_games(20, seed=0)
    for weights in (load_policy("equal-weights").weights, np.array([-3, -1, -4, -1, -1, -1, 1, 0])):
        assert np.array_equal(simulator.play(games, weights, 500)[0], simulator.play(games, weights * scale, 500)[0])


def test_threads_change_nothing_and_inputs_stay_as_they_were():
    results = []
    for jobs in (1, 3):
        simulator = Simulator(jobs=jobs)
        states = positions(simulator, 3000)
        states.flags.writeable = False
        results.append(
            [
                *simulator.afterstates(states),
                *simulator.step(states, 3),
                *simulator.play(states, WEIGHTS, 100),
                *simulator.rollouts(states[:400], WEIGHTS, 3, seed=0),
                simulator.calls,
            ]
        )
    assert all(map(np.array_equal, *results))


def test_one_state_may_come_in_any_form():
    simulator = Simulator()
    states = positions(simulator, 4)
    expected = [*simulator.step(states, [3] * 4), *simulator.afterstates(states, [2] * 4)]
    forms = states[2:3], states[2], GameState(Rules(), states[2].tobytes()), pickle.loads(pickle.dumps(states[2:3]))
    for state, action, piece in zip(forms, (3, [3], np.uint8(3), np.array(3)), (2, "t", ["T"], [2]), strict=True):
        found = [*simulator.step(state, action), *simulator.afterstates(state, piece)]
        assert all(np.array_equal(own, batch[2:3]) for own, batch in zip(found, expected, strict=True))


def test_no_later_call_changes_a_result_that_is_held_or_a_view_of_it():
    simulator, held = Simulator(), []
    for state in positions(simulator, 6):
        results = [
            *simulator.step(state, 1),
            *simulator.afterstates(state),
            *simulator.shortlist(state, WEIGHTS, 3),
            *simulator.observe(state),
            *simulator.play(state, WEIGHTS, 2),
        ]
        held += [(array[:1], array.copy()) for array in results]
        del results
    assert all(np.array_equal(view, copy) for view, copy in held)


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.MT19937, np.random.Philox])
def test_futures_are_the_integers_of_any_generator(bits):
    simulator, own, twin = Simulator(), np.random.Generator(bits(1)), np.random.Generator(bits(1))
    states = simulator.reseed(simulator.new_games(5, 0), own)
    assert np.array_equal(states["generator"], twin.integers(1 << 64, size=5, dtype=np.uint64))
    assert own.random() == twin.random()


def test_a_pickled_simulator_observes_and_counts_by_itself():
    simulator = Simulator(SMALL)
    states = simulator.new_games(3, seed=0)
    images, _ = simulator.observe(states, "image")
    twin = pickle.loads(pickle.dumps(simulator))
    twin.step(states, 0)
    assert np.array_equal(twin.observe(states, "image")[0], images) and (simulator.calls, twin.calls) == (0, 3)


def test_games_do_not_depend_on_their_number():
    simulator = Simulator()
    assert np.array_equal(simulator.new_games(3, seed=1), simulator.new_games(100, seed=1)[:3])


def test_no_states_and_lost_states():
    simulator = Simulator()
    lost, _ = simulator.step(simulator.from_boards(np.zeros((2, 10, 10)), "O"), 20)
    for states in (lost, lost[:0]):
        simulator.calls = 0
        assert not simulator.afterstates(states).mask.any()
        assert (simulator.shortlist(states, WEIGHTS, 2).actions == -1).all()
        assert not simulator.rollouts(states, WEIGHTS, 2).pieces.any()
        assert np.array_equal(simulator.play(states, WEIGHTS)[0], states)
        assert np.array_equal(simulator.step(states, 0)[0], states)
        assert simulator.calls == 0


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda s, games: s.play(games, [1, 2]), "weights must be 8 numbers"),
        (lambda s, games: s.play(games, WEIGHTS * np.nan), "NaN"),
        (lambda s, games: s.play(games, [WEIGHTS] * 2), "one for each of 3"),
        (lambda s, games: s.step(games, [0, 1, 34]), "0 to 33, not 34"),
        (lambda s, games: s.step(games, 34), "0 to 33, not 34"),
        (lambda s, games: s.step(games, True), "3 whole numbers"),
        (lambda s, games: s.step(GameState(s.rules, b"short"), 0), "damaged"),
        (lambda s, games: s.step(GameState(SMALL, games.tobytes()), 0), "other rules"),
        (lambda s, games: s.observe(games, ["board"]), "observation must be"),
        (lambda s, games: s.step(games, [0, 1]), "3 whole numbers"),
        (lambda s, games: s.afterstates(games, -1), "pieces must be from 0 to 6"),
        (lambda s, games: s.afterstates(np.zeros((3, 10, 10))), "state array"),
        (lambda s, games: s.rollouts(games, WEIGHTS, 0), "length"),
        (lambda s, games: s.rollouts(games, WEIGHTS, 2, discount=np.nan), "discount"),
        (lambda s, games: s.rollouts(games, WEIGHTS, 2, candidates=[True]), "candidates"),
        (lambda s, games: s.rollouts(games.repeat(1000), WEIGHTS, 1, 100_000), "limit of 8 GiB"),
        (lambda s, games: s.new_games(10**10), "count"),
        (lambda s, games: s.new_games(1, seed=-1), "seed"),
    ],
)
def test_bad_arguments(call, cause):
    simulator = Simulator()
    with pytest.raises(ValueError, match=cause):
        call(simulator, simulator.new_games(3))


def test_stored_states_still_open():
    states = np.load(Path(__file__).parents[1] / "fixtures" / "states-v1.npy")
    simulator = Simulator(SMALL)
    assert np.array_equal(simulator.play(states, WEIGHTS)[0], simulator.play(positions(simulator, 3), WEIGHTS)[0])
    states["signature"] += 1 << 24
    with pytest.raises(ValueError, match="newer"):
        simulator.boards(states)


@pytest.mark.parametrize("pieces", [0, 5])
def test_a_damaged_state_is_refused_even_if_it_seems_lost(pieces):
    simulator = Simulator()
    states = simulator.new_games(3, seed=0)
    states["lost"].view(np.uint8)[1] = 2
    for use in (lambda: simulator.play(states, WEIGHTS, pieces), lambda: simulator.reseed(states)):
        with pytest.raises(ValueError, match="damaged"):
            use()


def test_threads_that_share_a_simulator_lose_no_calls():
    simulator = Simulator()
    states, interval = simulator.new_games(1, seed=0), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: [simulator.play(states, WEIGHTS, 1) for _ in range(2000)], range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert simulator.calls == 8000


def test_a_piece_dealt_again_comes_from_the_bag_that_held_it():
    simulator = Simulator(Rules(randomizer="bag"))
    for placed, choices in (3, 4), (6, 1), (7, 7):
        state, _ = simulator.play(simulator.new_games(1, seed=0), WEIGHTS, placed)
        again = simulator.deal_again(simulator.reseed(state.repeat(300), 1))
        assert len(set(again["piece"])) == choices and (again["rows"] == state["rows"]).all()
        assert set(again["bag"] | 1 << again["piece"]) == {state["bag"][0] | 1 << state["piece"][0]}


def test_a_piece_dealt_again_decides_whether_the_game_is_lost():
    simulator = Simulator(Rules(4, 4))
    lost = simulator.from_boards([[[1, 1, 1, 0]] * 4] * 100, "O", seed=0)
    again = simulator.deal_again(lost)
    assert lost["lost"].all() and np.array_equal(again["lost"], again["piece"] != 0) and not again["lost"].all()
    restarted = simulator.restart(again)
    assert not restarted["lost"].any() and not restarted["rows"].any() and len(set(restarted["piece"])) == 7
