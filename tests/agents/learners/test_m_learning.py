import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agents import compare, evaluate, load_policy
from agents.cli import main
from agents.learner import Run
from agents.learners.m_learning import MLearning
from agents.learners.m_learning.choices import ALPHAS
from agents.learners.m_learning.dominance import directions
from agents.learners.m_learning.search import Search
from agents.training import train
from regression import ConditionalLogit, ConditionalLogitCV
from regression.choice_fit import ChoiceSets
from tetris_gym import Rules, Simulator
from tetris_gym.env import TetrisEnv
from tetris_gym.states import GameState

NAMES = list(load_policy("bcts").features)
SMALL = Rules(6, 6)


class Recorder(Simulator):
    """Keeps each batch of rollouts, and counts the pieces placed from the cells that appear on the boards."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.batches, self.moves, self.placed = [], [], 0

    def cells(self, states):
        return np.bitwise_count(states["rows"]).sum(-1, dtype=np.int64) + self.rules.width * states["lines"]

    def rollouts(self, states, weights, *arguments, **keywords):
        result = super().rollouts(states, weights, *arguments, **keywords)
        self.placed += (self.cells(result.states) - self.cells(states)[:, None, None])[result.mask].sum() // 4
        self.batches.append((states, result))
        return result

    def step(self, states, actions):
        after, lines = super().step(states, actions)
        self.placed += (self.cells(after) - self.cells(states)).sum() // 4
        self.moves.append((actions, after.copy()))
        return after, lines


def recorded(learner, rules=SMALL, seed=0):
    run, recorder = Run(rules, seed), Recorder(rules, learner.features, 1)
    run.simulator = lambda features: recorder
    return learner.learn(run), recorder, run


def weights_of(learner, rules=SMALL, seed=0):
    return np.array([policy.weights for policy, _ in learner.learn(Run(rules, seed))])


@pytest.mark.parametrize("rules", [Rules(), Rules(6, 8, "bag", "after_clear")], ids=str)
@pytest.mark.parametrize(("loss_penalty", "bootstrap"), [(0.0, 0.0), (7.0, 0.3)])
def test_rollout_values_match_the_environment(rules, loss_penalty, bootstrap):
    learner = MLearning(rollouts=3, rollout_length=6, discount=0.9, loss_penalty=loss_penalty, bootstrap=bootstrap)
    env, simulator, policy = TetrisEnv(**vars(rules)), Simulator(rules), load_policy("bcts")
    board = np.ones((rules.height, rules.width), int)
    board[:3], board[3:5, 1], board[5:, 3] = 0, 0, 0  # three free rows, above a well and a buried shaft
    env.reset(seed=3, options={"board": board, "piece": "T"})
    start, actions = env.clone_state(), np.flatnonzero(env.action_masks())[::-1]
    generators = np.random.default_rng(5).integers(1 << 64, size=3, dtype=np.uint64)

    expected, losses = np.zeros((len(actions), 3)), 0
    for (row, repeat), _ in np.ndenumerate(expected):
        future = start.array.copy()
        future["generator"] = generators[repeat]
        observation, _ = env.restore_state(GameState(rules, future.tobytes()))
        for t in range(6):
            action = policy(observation, env.action_masks()) if t else actions[row]
            utility = observation[action] @ policy.weights / abs(policy.weights).mean()
            observation, reward, lost, _, _ = env.step(action)
            expected[row, repeat] += 0.9**t * reward
            if lost:
                break
        expected[row, repeat] += bootstrap * utility - loss_penalty * lost
        losses += lost

    everything = np.ones((1, len(actions)), bool)
    search = Search(learner.resolved(), simulator, np.random.default_rng(5))
    values, _ = search.roll_out(start.array, actions[None], everything, policy)
    np.testing.assert_allclose(values[0], expected.mean(1), atol=1e-9)
    assert 0 < losses < expected.size


def test_the_paper_preset_follows_algorithm_1():
    steps, recorder, run = recorded(MLearning(penalty="none", iterations=120, write_choices=True))
    calls = [calls for _, calls in steps]
    table = pd.DataFrame(run.tables["choices"][1:], columns=run.tables["choices"][0])
    stored, previous = iter(table.groupby("choice_set")), None
    for (state, rollouts), (action, after) in zip(recorder.batches, recorder.moves, strict=True):
        restarts = previous is None or previous["lost"][0]
        assert not state["rows"].any() if restarts else state == previous
        values = rollouts.returns[0].mean(1)
        assert rollouts.returns.shape[2] == 7 and rollouts.pieces.max() <= 10
        assert rollouts.mask[0, action[0]] and values[action[0]] == values[rollouts.mask[0]].max()
        if not after["lost"][0]:
            rows, options = next(stored)[1], recorder.afterstates(state)
            assert sorted(rows[NAMES].to_numpy().tolist()) == sorted(options.features[options.mask].tolist())
            assert rows.loc[rows.choice == 1, NAMES].to_numpy().tolist() == options.features[0, action].tolist()
        previous = after
    assert next(stored, None) is None and table.choice_set.nunique() < 120  # some games were lost
    assert calls[-1] == recorder.placed


def test_the_paper_preset_refits_on_its_schedule():
    weights = weights_of(MLearning(penalty="ridge", alpha=1.0, iterations=210), Rules())
    assert (np.flatnonzero(np.diff(weights, axis=0).any(1)) + 2).tolist() == [*range(2, 51), 100, 200]


def test_the_efficient_preset_uses_its_budget_on_high_boards_and_never_exceeds_it():
    steps, recorder, _ = recorded(MLearning(preset="efficient", iterations=40), Rules())
    for k, (_, calls) in enumerate(steps, 1):
        assert calls == recorder.placed <= 2380 * k
    assert calls > 0.98 * 2380 * 40
    assert np.mean([(states["rows"][:, 7] > 0).mean() for states, _ in recorder.batches[20:]]) > 0.8


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.builds(Rules, st.integers(4, 16), st.integers(4, 12), st.sampled_from(["uniform", "bag"])),
    st.fixed_dictionaries(
        {
            "penalty": st.sampled_from(["stew", "ridge", "nonnegative", "none", "equal-weights"]),
            "features": st.sampled_from(["bcts", "dt", "bertsekas", "holes"]),
            "filter": st.sampled_from(["none", "simple", "cumulative"]),
            "starts": st.sampled_from(["game", "high"]),
            "shortlist": st.sampled_from([0, 2, 100]),
            "budget": st.integers(41, 600),
            "temperature": st.sampled_from([0.0, 0.001, 1.0]),
            "first_weights": st.sampled_from(["random", "equal"]),
            "whole_sets": st.booleans(),
        }
    ),
)
def test_any_settings_keep_to_the_budget(rules, options):
    steps, recorder, _ = recorded(MLearning(preset="efficient", iterations=12, **options), rules)
    for k, (_, calls) in enumerate(steps, 1):
        assert calls == recorder.placed <= options["budget"] * k
    assert k == 12


@pytest.mark.parametrize(
    ("penalty", "model"),
    [
        ("stew", ConditionalLogitCV("stew", ALPHAS, scoring="error")),
        ("ridge", ConditionalLogitCV("ridge", ALPHAS, scoring="error")),
        ("nonnegative", ConditionalLogit(nonnegative=True)),
        ("none", ConditionalLogit()),
    ],
)
def test_refitting_the_table_of_choices_gives_the_policy(tmp_path, penalty, model):
    options = ["--penalty", penalty, "--iterations", "40", "--write-choices", "--games", "1", "--max-pieces", "10"]
    assert main(["train", "m-learning", "--out", str(tmp_path), *options]) == 0
    table = pd.read_csv(tmp_path / "choices.csv")
    assert list(table) == ["choice_set", "choice", *NAMES]
    batch = table[table.choice_set > table.choice_set.max() - (40 // 2 + 2)]
    if isinstance(model, ConditionalLogitCV):  # M-learning deals its own folds, in the order of the sets
        sets = ChoiceSets(batch[NAMES] * directions(NAMES), batch.choice, batch.groupby("choice_set").size())
        model = ConditionalLogit(sets.cross_validate(ALPHAS, penalty=penalty).alpha, penalty)
    model.set_params(directions=directions(NAMES)).fit(batch[NAMES], batch.choice, groups=batch.choice_set)
    np.testing.assert_allclose(load_policy(tmp_path).weights, model.coef_, rtol=1e-5, atol=1e-7)


def test_the_efficient_weights_minimize_the_penalized_loss_of_the_shares():
    steps, _, run = recorded(MLearning(preset="efficient", iterations=10, write_choices=True))
    weights = list(steps)[-1][0].weights * directions(NAMES)
    table = pd.DataFrame(run.tables["choices"][1:], columns=run.tables["choices"][0])
    gradient = 2 * 30.0 * (weights[:, None] - weights).sum(1)
    for _, rows in table.groupby("choice_set"):
        directed = rows[NAMES].to_numpy() * directions(NAMES)
        odds = np.exp(directed @ weights)
        gradient += (odds / odds.sum() - rows.share.to_numpy()) @ directed
        assert rows.share[rows.choice == 1].tolist() == [rows.share.max()]
    np.testing.assert_allclose(gradient, 0, atol=1e-4)


def test_equal_weights_stay_equal():
    assert (weights_of(MLearning(penalty="equal-weights", iterations=20)) == load_policy("equal-weights").weights).all()


def test_ridge_climbs_from_nothing():
    scores = []
    for seed in range(4):
        first, *_, last = MLearning(penalty="ridge", iterations=50).learn(Run(seed=seed))
        scores.append([evaluate(policy, 10, jobs=1).mean_lines for policy, _ in (first, last)])
    before, after = np.median(scores, 0)
    assert before < 20 and after > 200


def test_the_efficient_preset_doubles_equal_weights():
    *_, (policy, _) = MLearning(preset="efficient", iterations=100).learn(Run())
    assert evaluate(policy, 200, jobs=1).mean_lines > 3300


@pytest.mark.parametrize("preset", ["paper", "efficient"])
@pytest.mark.parametrize("replications", [1, 2])
def test_the_curve_is_the_same_for_any_jobs(preset, replications):
    learner = MLearning(preset=preset, iterations=10)
    one, two = (train(learner, rules=SMALL, replications=replications, games=5, jobs=jobs) for jobs in (1, 2))
    assert [p._replace(seconds=0) for p in one.curve.points] == [p._replace(seconds=0) for p in two.curve.points]
    assert [p.weights.tolist() for p in one.policies] == [p.weights.tolist() for p in two.policies]


def test_the_command_defaults_to_stew_and_the_paper_preset(tmp_path, capsys):
    assert main(["train", "m-learning", "--out", str(tmp_path), "--games", "2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["nominal_calls"] == 714_000
    assert pd.read_csv(tmp_path / "curve.csv").iteration.tolist() == [3, 5, 10, 20, 50, 100, 200, 300]
    expected = weights_of(MLearning(penalty="stew", preset="paper"), Rules())[-1]
    assert load_policy(tmp_path).weights.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": "lasso"}, "penalty must be one of stew"),
        ({"preset": "fast"}, "preset must be one of paper"),
        ({"filter": "all"}, "filter must be one of none"),
        ({"forget": "no"}, "forget must be True or False"),
        ({"rollouts": 0}, "rollouts must be a whole number"),
        ({"rollouts": 1000, "rollout_length": 1000}, "rollouts times rollout_length must be at most 100,000"),
        ({"discount": 1.5}, "discount must be a number from 0 to 1"),
        ({"temperature": float("nan")}, "temperature must be a number"),
        ({"alpha": "auto"}, "alpha must be a number from 0 to 1e.12, or one of error, log_loss"),
        ({"shortlist": 1}, "nothing to choose"),
        ({"budget": 100}, "140 calls of two candidates"),
        ({"features": "holes,wells"}, "unknown feature 'wells'"),
        ({"write_choices": True, "iterations": 1_000_000}, "at most 5,000,000 rows"),
    ],
)
def test_bad_settings_name_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        MLearning(**options).check(Rules())


def test_stew_beats_no_penalty():
    """The paper's central claim: from a few choices, shrinking toward equal weights learns to play far better."""
    learners = {penalty: MLearning(iterations=10, penalty=penalty) for penalty in ("none", "stew")}
    none, stew = compare(learners, replications=20, games=5, curve_games=1, jobs=1).standings
    assert stew.difference_low > 0 and stew.mean_lines > 2 * none.mean_lines
