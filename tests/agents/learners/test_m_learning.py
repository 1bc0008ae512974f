import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

from agents import compare, evaluate, load_policy
from agents.cli import main
from agents.learner import Run
from agents.learners.m_learning import MLearning, directions, dominance
from agents.learners.m_learning.choices import ALPHAS
from agents.learners.m_learning.search import Search
from agents.training import train
from regression import ConditionalLogit, ConditionalLogitCV
from regression.choice_fit import ChoiceSets
from tetris_gym import Rules, Simulator
from tetris_gym.env import TetrisEnv
from tetris_gym.states import GameState

NAMES = list(load_policy("bcts").features)
SIGNS = np.sign(load_policy("bcts").weights)
SMALL = Rules(6, 6)
VARIANTS = [
    Rules(6, 6, preview=2),
    Rules(6, 6, "nes", preview=1, hold=True, scoring="guideline"),
    Rules(6, 6, "sequence", tetrominoes="SZTTI"),
    Rules(tetrominoes="O", scoring=(0, 0, 0, 0)),
]


def bumps(after):
    return np.abs(np.diff(after.heights, axis=1)).sum(1)


def holes(after):
    """Of the user's own, and only named like the built-in feature."""
    return after.boards.sum((1, 2)) - after.heights.sum(1)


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


@pytest.mark.parametrize(
    "rules",
    [Rules(), Rules(6, 8, "bag", "after_clear"), Rules(6, 8, "nes", scoring="nes"), Rules(6, 8, preview=1, hold=True)],
    ids=str,
)
@pytest.mark.parametrize(("loss_penalty", "bootstrap"), [(0.0, 0.0), (7.0, 0.3)])
def test_rollout_values_match_the_environment(rules, loss_penalty, bootstrap):
    learner = MLearning(rollouts=3, rollout_length=6, discount=0.9, loss_penalty=loss_penalty)
    env, simulator, policy = TetrisEnv(**vars(rules)), Simulator(rules), load_policy("bcts")
    board = np.ones((rules.height, rules.width), int)
    board[:3], board[3:5, 1], board[5:, 3] = 0, 0, 0  # three free rows, above a well and a buried shaft
    env.reset(seed=3, options={"board": board, "piece": "T"})
    start, actions = env.clone_state(), np.flatnonzero(env.action_masks())[::-1]
    generators = np.random.default_rng(5).integers(1 << 64, size=3, dtype=np.uint64)

    points_per_line = 300 if rules.scoring == "nes" else 1
    expected, losses = np.zeros((len(actions), 3)), 0
    for (row, repeat), _ in np.ndenumerate(expected):
        future = start.array.copy()
        future["generator"] = generators[repeat]
        observation, _ = env.restore_state(GameState(rules, future.tobytes()))
        for t in range(6):
            observation = observation["features"] if rules.preview else observation
            action = policy(observation, env.action_masks()) if t else actions[row]
            utility = observation[action] @ policy.weights / abs(policy.weights).mean()
            observation, reward, lost, _, _ = env.step(action)
            expected[row, repeat] += 0.9**t * reward / points_per_line
            if lost:
                break
        expected[row, repeat] += bootstrap * utility - loss_penalty * lost
        losses += lost

    everything = np.ones((1, len(actions)), bool)
    search = Search(learner.resolved(), simulator, np.ones(8), np.random.default_rng(5))
    values, _ = search.roll_out(start.array, actions[None], everything, policy.weights, bootstrap)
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


@pytest.mark.filterwarnings("error")
@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.builds(Rules, st.integers(4, 16), st.integers(4, 12), st.sampled_from(["uniform", "bag"]))
    | st.sampled_from(VARIANTS),
    st.fixed_dictionaries(
        {
            "penalty": st.sampled_from(["stew", "ridge", "nonnegative", "none", "equal-weights"]),
            "features": st.sampled_from(["bcts", "dt", "bertsekas", "holes"]),
            "filter": st.sampled_from(["none", "simple", "cumulative"]),
            "starts": st.sampled_from(["game", "high"]),
            "shortlist": st.sampled_from([0, 2, 100]),
            "budget": st.integers(41, 600),
            "temperature": st.sampled_from([0.0, 0.001, 1.0]),
            "whole_sets": st.booleans(),
            "significance": st.sampled_from([0.001, 1.0]),
        }
    ),
    st.sampled_from([{}, {"first_weights": "random"}, {"directions": "learned"}, {"directions": "holes=learned"}]),
)
def test_any_settings_keep_to_the_budget(rules, options, start):
    steps, recorder, _ = recorded(MLearning(preset="efficient", iterations=12, **options, **start), rules)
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
        sets = ChoiceSets(batch[NAMES] * SIGNS, batch.choice, batch.groupby("choice_set").size())
        model = ConditionalLogit(sets.cross_validate(ALPHAS, penalty=penalty).alpha, penalty)
    model.set_params(directions=SIGNS).fit(batch[NAMES], batch.choice, groups=batch.choice_set)
    np.testing.assert_allclose(load_policy(tmp_path).weights, model.coef_, rtol=1e-5, atol=1e-7)


def test_the_efficient_weights_minimize_the_penalized_loss_of_the_shares():
    steps, _, run = recorded(MLearning(preset="efficient", iterations=10, write_choices=True))
    weights = list(steps)[-1][0].weights * SIGNS
    table = pd.DataFrame(run.tables["choices"][1:], columns=run.tables["choices"][0])
    gradient = 2 * 6.0 * (weights[:, None] - weights).sum(1)
    for _, rows in table.groupby("choice_set"):
        directed = rows[NAMES].to_numpy() * SIGNS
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


@pytest.mark.parametrize(
    "learner", [MLearning(preset="efficient", iterations=30), MLearning(directions="learned", iterations=50)]
)
def test_the_efficient_preset_plays_about_as_well_as_bcts(learner):
    assert train(learner, replications=8, games=50, curve_games=1, jobs=1).lines.mean() > 3700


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
        ({"directions": "auto"}, "directions must be known, learned, or given by feature"),
        ({"directions": "+,-"}, "directions must be known"),
        ({"directions": [1, -1]}, "directions must be known"),
        ({"directions": np.ones(8)}, "directions must be known"),
        ({"directions": {bumps: -1}}, "takes the names of features"),
        ({"directions": {"holes": -2}}, "direction of 'holes' must be"),
        ({"directions": "holes="}, "direction of 'holes' must be"),
        ({"directions": "holes=+,holes=-"}, "'holes' twice"),
        ({"directions": "hole=-"}, "'hole', which is none of the features: rows_with_holes"),
        ({"features": ["bcts", bumps]}, "more of bumps is better.*--directions bumps=-.*--directions learned"),
        ({"features": ["landing_height", holes]}, "more of holes is better"),
        ({"directions": "learned", "first_weights": "random"}, "cannot be random"),
        ({"significance": 5}, "significance must be a number from 0 to 1"),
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


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 1200), st.integers(1, 1200))
def test_the_sign_test_is_the_binomial_test(ayes, noes):
    assert directions.sign_test(ayes, noes) == pytest.approx(binomtest(ayes, ayes + noes).pvalue, 1e-6, 1e-200)


@pytest.mark.parametrize("seed", range(4))
def test_votes_follow_their_definition(seed):
    rng = np.random.default_rng(seed)
    votes = directions.Votes(np.array([0.0, 0, 0, 0, -1]), 0.05, rng)
    expected, cast, choices = [0, 0, 0, 0, -1], [[], [], [], [], []], 0
    while 0 in expected:
        chosen = rng.integers(4, size=(9, 5)) + rng.binomial(1, 0.5, (9, 5)) * [2, -1, 0, 0, 3]
        others, worse = rng.integers(4, size=(9, 3, 5)), rng.random((9, 3)) < 0.5
        votes.cast(chosen, others, worse)
        choices += sum(any(row) for row in worse)
        for column in [column for column in range(5) if not expected[column]]:
            for own, rivals, counted in zip(chosen, others, worse, strict=True):
                if total := sum(np.sign(own[column] - rival[column]) for rival in rivals[counted]):
                    cast[column].append(total > 0)
            ayes, count = sum(cast[column]), len(cast[column])
            if binomtest(ayes, count).pvalue < 0.05 or choices >= 300:
                expected[column] = np.sign(2 * ayes - count) or votes.directions[column]
        assert votes.directions.tolist() == expected
    assert expected[:2] == [1, -1] and votes.undecided == 0


def test_learned_directions_owe_nothing_to_table_1(monkeypatch):
    learner = MLearning(directions="learned", iterations=40)
    expected = weights_of(learner, Rules())
    monkeypatch.setattr(directions, "MORE_IS_BETTER", ("holes", "landing_height"))
    monkeypatch.setattr(dominance, "ORDER", dominance.ORDER[::-1])
    assert (weights_of(learner, Rules()) == expected).all()
    assert set(expected[0]) <= {-1, 0, 1} and not expected[0].all()


@pytest.mark.parametrize("given", ["learned", {"smoothness": "learned"}])
def test_the_direction_of_an_own_feature_is_learned(given):
    def smoothness(after):
        return -bumps(after)

    run = Run()
    list(MLearning(features=["bcts", smoothness], directions=given, iterations=30).learn(run))
    learned = {name: direction for name, direction, *_ in run.tables["directions"][1:]}
    assert learned == {"smoothness": 1} | (dict(zip(NAMES, SIGNS, strict=True)) if given == "learned" else {})


@pytest.mark.parametrize("preset", ["paper", "efficient"])
def test_the_vote_on_a_constant_feature_ends(preset):
    def constant(after):
        return np.full(len(after.lines), 0.1)

    learner = MLearning(features=["bcts", constant], directions="constant=learned", preset=preset, iterations=101)
    assert weights_of(learner)[-1].all()


@pytest.mark.parametrize("preset", ["paper", "efficient"])
def test_an_own_feature_learns_as_the_built_in_one_does(preset):
    own = MLearning(features=["bcts", bumps], directions={"bumps": -1}, preset=preset, iterations=8)
    built_in = MLearning(features="bcts,bumpiness", preset=preset, iterations=8)
    assert (weights_of(own) == weights_of(built_in)).all()


@pytest.mark.parametrize("given", ["learned", {"scaled": -1}])
def test_the_scale_of_an_outsized_feature_changes_only_its_weight(given):
    def final_weights(factor):
        def scaled(after):
            return factor * bumps(after)

        learner = MLearning(features=["bcts", scaled], directions=given, preset="efficient", iterations=30)
        return weights_of(learner)[-1] * [*[1] * 8, factor]

    np.testing.assert_allclose(final_weights(1024), final_weights(1 / 1024))


@pytest.mark.parametrize(
    ("given", "signs"),
    [
        ("known", [-1, -1, 1, 1, -1]),
        ("lines=-, bumpiness = +", [1, -1, -1, 1, -1]),
        ({"total_height": 1.0, "lines": np.int64(-1), "max_height": "+"}, [-1, 1, -1, 1, 1]),
    ],
)
def test_named_directions_replace_the_known_ones(given, signs):
    features = "bumpiness,total_height,lines,pattern_diversity,max_height"
    learner = MLearning(features=features, directions=given, penalty="equal-weights", iterations=1)
    assert weights_of(learner).tolist() == [signs]


@pytest.mark.parametrize(
    ("options", "preset", "told"),
    [
        ({}, "paper", "bcts features, directions, order"),
        ({"preset": "efficient"}, "efficient", "bcts features, directions"),
        ({"directions": "learned"}, "efficient", "bcts features"),
        ({"directions": "learned", "preset": "paper"}, "paper", "bcts features"),
        ({"directions": "learned", "filter": "cumulative"}, "efficient", "bcts features, order"),
        ({"features": ["dt", bumps], "directions": {"bumps": -1}}, "paper", "dt,bumps features, directions, order"),
        ({"directions": "holes=learned"}, "efficient", "bcts features, directions except for holes"),
    ],
)
def test_it_says_what_it_is_told(options, preset, told):
    assert (MLearning(**options).preset, MLearning(**options).told) == (preset, told)


@pytest.mark.parametrize("options", [{}, {"preset": "efficient"}, {"directions": "learned"}])
def test_the_size_of_the_points_changes_nothing(options):
    learner = MLearning(iterations=25, **options)
    assert (weights_of(learner, Rules(6, 6, scoring=(64, 128, 192, 256))) == weights_of(learner)).all()


@pytest.mark.parametrize(
    "rules", [Rules(height=5, preview=1), Rules(height=4, preview=1, hold=True), Rules(height=7, randomizer="nes")]
)
def test_it_learns_the_directions_under_the_variants(rules):
    *_, (policy, _) = MLearning(directions="learned", iterations=60).learn(Run(rules))
    learned, told = (
        evaluate(one, 40, rules=rules, jobs=1).mean_lines for one in (policy, load_policy("equal-weights"))
    )
    assert learned > 0.6 * told > 50


def test_the_command_records_the_votes_and_the_fits(tmp_path):
    options = ["--directions", "learned", "--iterations", "40", "--write-choices", "--games", "1", "--height", "7"]
    assert main(["train", "m-learning", "--out", str(tmp_path), *options]) == 0
    votes, scalars, table = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("directions", "scalars", "choices"))
    assert votes.feature.tolist() == NAMES
    assert (votes.direction == np.sign(votes.votes_for - votes.votes_against)).all()
    voting, fits = scalars.dropna(subset="undecided_directions"), scalars.dropna(subset="loss")
    assert voting.undecided_directions.iloc[-1] == 0 and fits.iteration.min() == voting.iteration.max() + 1
    odds = np.exp(table[NAMES] @ load_policy(tmp_path).weights)
    loss = -(table.share * np.log(odds / odds.groupby(table.choice_set).transform("sum"))).sum()
    assert (fits.alpha == 6).all() and fits.loss.iloc[-1] == pytest.approx(loss / table.choice_set.nunique())
