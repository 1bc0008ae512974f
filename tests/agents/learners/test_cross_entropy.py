import math

import numpy as np
import pytest

from agents import Run, evaluate
from agents.learners.cross_entropy import CrossEntropy
from tetris_gym import Rules, Simulator

LOW = Rules(8, 6)


def test_generations_follow_a_version_that_plays_one_vector_at_a_time():
    run, simulator = Run(LOW, seed=2), Simulator(LOW, "dt")
    mean, variance, calls = np.zeros(9), np.full(9, 100.0), 0
    for iteration, (policy, count) in enumerate(CrossEntropy(iterations=3, population=30, trials=2).learn(run)):
        rng = run.rng("iteration", iteration)
        vectors, games = mean + variance**0.5 * rng.normal(size=(30, 9)), simulator.new_games(60, rng)
        played = [simulator.play(games[2 * i : 2 * i + 2], vector) for i, vector in enumerate(vectors)]
        best = vectors[sorted(range(30), key=lambda i: -played[i][0]["lines"].sum())[:3]]
        mean, calls = best.sum(0) / 3, calls + sum(pieces.sum() for _, pieces in played)
        variance = ((best - mean) ** 2).sum(0) / 3 + 4
        np.testing.assert_allclose(policy.weights, mean)
        assert count == calls


def test_it_learns():
    *_, (policy, _) = CrossEntropy(iterations=6, population=100, trials=1, trial_pieces=1000).learn(Run())
    assert evaluate(policy, 30, jobs=1).mean_lines > 300


def test_trials_can_be_capped():
    _, calls = next(CrossEntropy(population=10, trials=3, trial_pieces=5).learn(Run(Rules(height=30))))
    assert calls == 10 * 3 * 5


def test_a_resumed_run_ends_as_an_unbroken_one():
    learner, run = CrossEntropy(iterations=3, population=20), Run(LOW)
    unbroken = learner.learn(run)
    next(unbroken)
    resumed = learner.learn(Run(LOW, resumed=run.snapshot()))
    assert [(p.to_json(), calls) for p, calls in resumed] == [(p.to_json(), calls) for p, calls in unbroken]


@pytest.mark.parametrize(
    "name, value",
    [("population", 1), ("trials", 1001), ("elite", 0), ("variance", math.nan), ("noise", -1), ("trial_pieces", 0)],
)
def test_bad_settings_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        CrossEntropy(**{name: value})
