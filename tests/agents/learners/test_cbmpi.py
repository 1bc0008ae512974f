import math

import gymnasium as gym
import numpy as np
import pytest
from commands import error, summary
from hypothesis import given
from hypothesis import strategies as st

from agents import LinearPolicy, Run, evaluate, load_policy
from agents.learners import cbmpi
from agents.learners.cbmpi import CBMPI, DPI
from agents.learners.cbmpi.classifier.fit import Regret, minimize
from agents.learners.cbmpi.start_states import sample_start_states
from agents.learners.cbmpi.value_function import ValueFunction
from tetris_gym import Rules, Simulator
from tetris_gym.engine.instruction_sets import KERNELS
from tetris_gym.states import GameState, unpack_rows

DT10 = load_policy("dt10").weights
LOW = Rules(8, 6)


def start_states(rules, count, heights="uniform"):
    rng = np.random.default_rng(0)
    return rng.choice(sample_start_states(rules, count, heights, rng)[0], count, replace=False)


def naive_value_features(board, features):
    height = len(board)
    mean = np.mean([height - column.argmax() if column.any() else 0 for column in board.T])
    return [*features, 1, *(math.exp(-((mean - i * height / 4) ** 2) / (2 * (height / 5) ** 2)) for i in range(5))]


def naive_loss(features, values, mask, weights):
    total = 0
    for rows, q, safe in zip(features, values, mask, strict=True):
        actions = np.flatnonzero(safe)
        total += q[actions].max() - q[max(actions, key=lambda action: rows[action] @ weights)]
    return total / len(mask)


def random_choices(rng, states, actions, features):
    """Small whole numbers, so that scores are exact and often tie."""
    mask = rng.random((states, actions)) < 0.6
    mask[np.arange(states), rng.integers(actions, size=states)] = True
    table = rng.integers(4, size=(states, actions, features)).astype(np.float32)
    return table, rng.integers(-2, 2, size=(states, actions)) / 4, mask


def regret(*choices, **options):
    loss = Regret(**options)
    loss.add(*choices)
    return loss


@pytest.mark.parametrize("rules", [LOW, Rules(6, 5, "bag", "after_clear")], ids=str)
@pytest.mark.parametrize("with_value", [False, True])
def test_action_values_are_those_of_the_single_environment(rules, with_value):
    steps, repeats = 3, 2
    states, simulator = start_states(rules, 25), Simulator(rules, "dt")
    value = ValueFunction(rules, np.random.default_rng(1).normal(size=15)) if with_value else None
    found = CBMPI(steps=steps, rollouts=repeats).action_values(simulator, states, DT10, value, np.random.default_rng(2))

    game = gym.make("StewTetris-v0", features="dt", **vars(rules)).unwrapped
    futures = simulator.reseed(states.repeat(repeats), np.random.default_rng(2))
    policy, expected, calls, losses = LinearPolicy(DT10, "dt"), np.zeros_like(found), 0, 0
    for index, future in enumerate(futures):
        game.restore_state(GameState(rules, future.tobytes()))
        start = game.clone_state()
        for first in np.flatnonzero(game.action_masks()):
            (observation, _), action, total = game.restore_state(start), first, 0
            for step in range(steps + 1):
                features = observation[action]
                observation, lines, lost, _, info = game.step(action)
                total, calls = total + lines, calls + 1
                if lost and step < steps:
                    losses += 1
                    break
                action = policy(observation, info["action_mask"])
            else:
                total += value.weights @ naive_value_features(game.clone_state().board, features) if value else 0
            expected[index // repeats, first] += total / repeats
    np.testing.assert_allclose(found, expected, atol=1e-9)
    assert simulator.calls == calls and losses > 10


def test_the_regression_solves_the_normal_equations():
    best = Simulator(features="dt").shortlist(start_states(Rules(), 300), DT10, 1)
    rows, features, returns = best.rows[:, 0], best.features[:, 0], np.random.default_rng(0).normal(size=300)
    design = np.array(list(map(naive_value_features, unpack_rows(rows, 10), features)))
    value = ValueFunction.fit(Rules(), rows, features, returns)
    expected = design @ np.linalg.solve(design.T @ design, design.T @ returns)
    np.testing.assert_allclose(value(rows, features), expected, atol=1e-6)


def test_the_value_step_regresses_the_lines_after_the_greedy_action(monkeypatch):
    """With m = 1 and no value yet, the target is what the policy clears with its next piece."""
    seen = {}
    rollouts = Simulator.rollouts
    monkeypatch.setattr(ValueFunction, "fit", lambda *arguments: seen.update(fit=arguments))
    monkeypatch.setattr(Simulator, "rollouts", lambda *given, **_: seen.update(given=given) or rollouts(*given, seed=5))
    next(CBMPI(states=200, steps=1, generations=1).learn(Run(LOW)))
    (simulator, states, weights, *_), (_, rows, _, returns) = seen["given"], seen["fit"]
    after, _ = simulator.play(simulator.reseed(states, 5), weights, 1)
    assert np.array_equal(rows, after["rows"])
    assert np.array_equal(returns, simulator.play(after, weights, 1)[0]["lines"] - after["lines"]) and returns.any()


@pytest.mark.parametrize("learner", [CBMPI, DPI])
def test_calls_are_the_rollouts_pieces_and_no_more(learner, monkeypatch):
    """On tall, empty boards every placement is safe and no rollout is lost, so the count follows from the pieces."""
    rules = Rules(height=50)
    states = Simulator(rules).from_boards(np.zeros((7, 50, 10)), list("IOTSZJL"))
    monkeypatch.setattr(cbmpi, "sample_start_states", lambda *_: (states, 123))
    monkeypatch.setattr(cbmpi, "_AT_ONCE", 9)
    run = Run(rules)
    calls = [count for _, count in learner(states=7, rollouts=3, steps=4, iterations=2).learn(run)]
    each = (9 + 3 * 17 + 3 * 34) * 3 * 5
    assert calls == [each, 2 * each] and run.figures == {"start_state_pieces": 123}


def test_the_published_budget_and_the_checkpoints():
    assert CBMPI().nominal_calls(Rules()) == 8_064_000
    assert CBMPI(states=124).nominal_calls(Rules()) == 23_808
    assert CBMPI(iterations=30).checkpoints() == [1, 2, 3, 5, 10, 20, 30]
    assert CBMPI(iterations=4).checkpoints() == [1, 2, 3, 4]


@given(st.integers(0, 10**6), st.integers(1, 12), st.integers(1, 40), st.integers(1, 33), st.integers(1, 60))
def test_the_loss_is_the_mean_regret(seed, states, actions, features, policies):
    rng = np.random.default_rng(seed)
    choices, population = random_choices(rng, states, actions, features), rng.integers(-2, 3, (policies, features))
    expected = [naive_loss(*choices, weights) for weights in population]
    for kernel in KERNELS:
        np.testing.assert_allclose(regret(*choices, kernel=kernel)(population), expected)


def test_the_loss_follows_the_engine_and_rounds_alike_on_every_kernel_and_thread_count():
    rng, simulator, states = np.random.default_rng(0), Simulator(features="dt"), start_states(Rules(), 1500)
    after, values, population = simulator.afterstates(states), rng.normal(size=(1500, 34)), rng.normal(size=(50, 9))
    choices = after.features, values, after.mask
    found = [regret(*choices, kernel=kernel, jobs=jobs)(population) for kernel in KERNELS for jobs in (1, 3)]
    assert all(np.array_equal(one, found[0]) for one in found)
    best = np.where(after.mask, values, -np.inf).max(1)
    played = [np.take_along_axis(values, simulator.shortlist(states, w, 1).actions, 1) for w in population]
    np.testing.assert_allclose(found[0], [np.mean(best - one[:, 0]) for one in played], rtol=1e-5)


def test_the_classifier_recovers_the_policy_behind_the_values():
    rng = np.random.default_rng(0)
    features, truth = rng.normal(size=(300, 10, 4)).astype(np.float32), np.array([0.5, -0.5, 0.1, 0.7])
    found = minimize(regret(features, features @ truth, np.ones((300, 10), bool)), -truth, 0.5, 30, rng)
    assert found @ truth > 0.999


def test_start_states_are_level_in_height_or_the_highest():
    for heights in "uniform", "highest":
        states, pieces = sample_start_states(Rules(), 3000, heights, np.random.default_rng(0))
        counts = np.bincount(np.count_nonzero(states["rows"], axis=1))
        assert not states["lost"].any() and pieces == {"uniform": 25, "highest": 100}[heights] * len(states)
        if heights == "uniform":
            assert counts[1:].min() > 0.6 * counts.max()
        else:
            assert counts[9:].sum() > 0.9 * len(states)


@pytest.mark.parametrize("learner", [CBMPI, DPI])
def test_it_learns(learner):
    *_, (policy, _) = learner(states=2000, iterations=6).learn(Run(seed=1))
    assert evaluate(policy, 30, jobs=1).mean_lines > 400  # a random policy clears next to none


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "rules, settings",
    [
        (Rules(), {"states": 13, "iterations": 300, "generations": 1}),  # the values diverge
        (Rules(4, 4), {"states": 1, "iterations": 5}),
        (Rules(16, 50), {"states": 20, "iterations": 2, "features": "bertsekas"}),
        (LOW, {"states": 50, "iterations": 2, "features": "holes", "generations": 300}),
    ],
)
def test_extreme_settings_give_finite_weights(rules, settings):
    *_, (policy, _) = CBMPI(**settings).learn(Run(rules))
    assert np.linalg.norm(policy.weights) == pytest.approx(1)


def test_the_command(capsys, tmp_path):
    tokens = ("train", "cbmpi", "--iterations", 2, "--games", 3, "--height", 6, "--out", tmp_path)
    for option, value in ("--states", 0), ("--steps", 0), ("--features", "wholes"), ("--heights", "low"):
        assert str(value) in error(capsys, *tokens, option, value)
    result = summary(capsys, *tokens, "--states", 10, "--features", "holes,landing_height")
    assert 0 < result["calls"] < result["nominal_calls"] == 2 * 6 * 10 * 32 < result["start_state_pieces"]
    assert load_policy(tmp_path).features == ("holes", "landing_height")
