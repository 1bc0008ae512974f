"""The scoring, the policies and the learners under the other rules."""

import csv
import dataclasses

import gymnasium as gym
import numpy as np
import pytest
from commands import error, output, summary

from agents import Policy, estimate, evaluate, load_policy, train
from agents.learners import learner_class
from agents.policies.mlp import MlpPolicy
from agents.reports.curves import read_curve
from agents.scoring.referee import Referee
from tetris_gym import Rules, Simulator

BCTS = load_policy("bcts")
RICH = Rules(6, 4, "nes", preview=2, hold=True, scoring="nes")
SMALL = {
    "m-learning": {},
    "cbmpi": {"states": 40},
    "cross-entropy": {"population": 10, "trials": 1},
    "ppo": {"envs": 16, "steps": 8, "minibatch": 64, "epochs": 1, "reward": "lines"},
    "value": {"boards": 16, "units": 32},
}


@pytest.mark.parametrize("rules", [RICH, Rules(6, 6, "sequence", tetrominoes="SZSJ")], ids=str)
@pytest.mark.parametrize("name", SMALL)
def test_every_learner_learns_and_saves_under_other_rules(name, rules, tmp_path):
    if name in ("ppo", "value"):
        pytest.importorskip("sb3_contrib")
    learner = learner_class(name)(iterations=1, **SMALL[name])
    result = train(learner, tmp_path, rules=rules, games=10, max_pieces=300, jobs=1)
    again = evaluate(load_policy(tmp_path), 10, max_pieces=300)
    assert again.rules == rules and (again.mean_lines, again.mean_points) == (result.mean_lines, result.mean_points)
    assert again.masked_games == 0


def test_a_scored_policy_sees_the_shown_pieces_and_no_others():
    seen = []

    class Peeks(Policy):
        def actions(self, simulator, states):
            actions = BCTS.actions(simulator, states)
            after, _ = simulator.step(states, actions)
            seen.append((states["piece"].copy(), states["queue"].copy(), after["queue"][:, -1]))
            return actions

    evaluate(Peeks(), 2000, rules=Rules(preview=2), max_pieces=2)
    (_, queue, foretold), (piece, next_queue, _) = seen
    assert np.array_equal(piece, queue[:, 0]) and np.array_equal(next_queue[:, 0], queue[:, 1])
    assert np.mean(foretold == next_queue[:, 1]) == pytest.approx(1 / 7, abs=0.03)


def test_a_function_scores_the_points_that_the_environment_pays():
    result = evaluate(BCTS.__call__, 3, rules=RICH)
    simulator = Simulator(RICH)
    env = gym.make("tetris_gym:StewTetris-v0", **dataclasses.asdict(RICH))
    env.reset()
    for state, points in zip(Referee(BCTS, RICH, 1).deal(3, 0).states, result.points, strict=True):
        (observation, info), total, over = env.unwrapped.restore_state(simulator.copy(state)), 0, False
        while not over:
            observation, reward, over, _, info = env.step(BCTS(observation, info["action_mask"]))
            total += reward
        assert total == points
    assert result.mean_points >= 40 * result.mean_lines > 0 and " points over" in str(result)


@pytest.mark.parametrize("danger", ["height", "none"])
@pytest.mark.parametrize("rules", [RICH, Rules(6, 8, "bag", tetrominoes="SZT", scoring="guideline")], ids=str)
def test_an_estimate_agrees_with_whole_games(rules, danger):
    found, played = estimate(BCTS, rules=rules, danger=danger, jobs=1), evaluate(BCTS, 1000, rules=rules)
    assert abs(found.mean_lines - played.mean_lines) < 3 * np.hypot(found.std_error, played.std_error)
    assert found.mean_points / found.mean_lines == pytest.approx(played.mean_points / played.mean_lines, rel=0.02)


def test_points_stand_beside_lines_in_a_comparison(capsys, tmp_path):
    tokens = ("compare", "m-learning", "bcts", "--iterations", 2, "--height", 5, "--scoring=-1,3,5,8")
    tokens += ("--games", 5, "--replications", 2, "--jobs", 1, "--out", tmp_path)
    rules = Rules(height=5, scoring=(-1, 3, 5, 8))
    scores = [evaluate(BCTS, 5, rules=rules, replication=index).mean_points for index in range(2)]
    fixed = summary(capsys, *tokens)["agents"][1]
    assert (fixed["mean_points"], fixed["points_std_error"]) == pytest.approx((np.mean(scores), np.ptp(scores) / 2))
    assert read_curve(tmp_path / "bcts", rules).final_points()[0] == pytest.approx(np.mean(scores))
    with (tmp_path / "comparison.csv").open() as file:
        assert float(list(csv.DictReader(file))[1]["mean_points"]) == fixed["mean_points"]
    assert "points" in (tmp_path / "comparison.md").read_text()


def test_looks_ahead_are_calls():
    simulator = Simulator(Rules(preview=1))
    states = simulator.new_games(5, 0)
    looks = simulator.afterstates(states).mask.sum()
    simulator.play(states, BCTS.weights, 1)
    assert simulator.calls == 5 + looks
    simulator.shortlist(states, BCTS.weights, 1)
    simulator.shortlist(states, BCTS.weights, 1, look_ahead=False)
    assert simulator.calls == 5 + 2 * looks


def test_a_network_reads_the_queue_and_the_hold_from_an_observation():
    policy, rules = load_policy("value"), Rules(preview=2, hold=True)
    env = gym.make("tetris_gym:StewTetris-v0", observation="board", **dataclasses.asdict(rules))
    observation, info = env.reset(seed=0)
    expected, _ = policy.play(policy.simulator(rules), env.unwrapped.clone_state().array, 50)
    for _ in range(50):
        observation, *_, info = env.step(policy(observation, info["action_mask"]))
    assert env.unwrapped.clone_state().array.tobytes() == expected.tobytes()


def test_a_sequence_says_that_its_games_are_one(capsys):
    sequence = ("--randomizer", "sequence", "--tetrominoes", "sz")
    assert "same sequence" in output(capsys, "evaluate", "bcts", *sequence, "--games", 2, "--max-pieces", 99)
    assert "no chance" in error(capsys, "estimate", "bcts", *sequence)


@pytest.mark.parametrize(
    ("tokens", "cause"),
    [
        (("bcts", "--tetrominoes", "SX"), "'X' is no piece"),
        (("bcts", "--preview", 7), "preview must be"),
        (("bcts", "--hold"), "hold needs a preview"),
        (("bcts", "--scoring", "1,2"), "four numbers"),
        (("value-sz", "--tetrominoes", "SZT"), "without the tetrominoes T"),
        (("value-sz", "--height", 10), "10x20 board"),
    ],
)
def test_rules_that_do_not_fit(capsys, tokens, cause):
    assert cause in error(capsys, "evaluate", *tokens)


def test_a_network_over_the_actions_cannot_gain_a_hold():
    policy = MlpPolicy([(np.zeros((34, 34 * 8)), np.zeros(34))])
    with pytest.raises(ValueError, match="without a hold"):
        evaluate(policy, rules=Rules(preview=1, hold=True))


def test_the_shipped_network_beats_the_published_score_of_sz_tetris():
    result = evaluate(load_policy("value-sz"), 50)
    assert result.rules == Rules(10, 20, tetrominoes="SZ") and result.mean_lines - 3 * result.std_error > 263
