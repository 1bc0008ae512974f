import dataclasses
import io
import sys
from itertools import islice

import numpy as np
import pytest

from agents import evaluate, load_policy
from agents.learner import Run
from agents.learners.value import SWEEPS, ValueIteration, _both_ways
from agents.policies.value import ValuePolicy, layer_shapes, patterns
from tetris_gym import Rules, Simulator

pytest.importorskip("torch")
TINY = ValueIteration(iterations=3, boards=32, units=32)


def weights(policy):
    return b"".join(layer.tobytes() for layer in policy.layers)


def test_it_learns_to_outplay_the_policy_that_shortlists_for_it():
    rules = Rules(6, 7)
    *_, (policy, _) = ValueIteration(iterations=10, boards=256, units=32).learn(Run(rules))
    learned, bcts = evaluate(policy, 1000), evaluate(load_policy("bcts"), 1000, rules=rules)
    assert learned.mean_lines > 1.3 * bcts.mean_lines


def test_a_resumed_run_on_more_threads_gives_the_same_weights_and_calls():
    learner, rules = dataclasses.replace(TINY, boards=320), Rules(6, 6)
    run, archive = Run(rules), io.BytesIO()
    steps = learner.learn(run)
    next(steps)
    np.savez(archive, allow_pickle=False, **run.snapshot())
    archive.seek(0)
    resumed = learner.learn(Run(rules, jobs=2, resumed=dict(np.load(archive))))
    assert [(weights(p), calls) for p, calls in resumed] == [(weights(p), calls) for p, calls in steps]


def test_replications_differ():
    first, second = (next(TINY.learn(Run(Rules(4, 4), replication=index)))[0] for index in range(2))
    assert weights(first) != weights(second)


def test_a_board_costs_seven_looks_and_one_placement_if_any_is_safe():
    looks = 7 * TINY.boards * SWEEPS
    assert next(TINY.learn(Run(Rules(16, 50))))[1] == looks + TINY.boards * SWEEPS
    assert looks < next(TINY.learn(Run(Rules(4, 4))))[1] < looks + TINY.boards * SWEEPS


@pytest.mark.parametrize("rules", [Rules(4, 4, "bag", "after_clear"), Rules(5, 9, "bag")])
def test_other_rules_and_extreme_settings_give_a_policy_for_those_rules(rules):
    learner = dataclasses.replace(TINY, boards=16, candidates=64, exploration=1, hostility=2, learning_rate=0.1)
    [(policy, _)] = islice(learner.learn(Run(rules)), 1)
    assert evaluate(policy, 3).rules == rules


def test_each_board_is_fitted_once_as_it_is_and_once_mirrored():
    simulator = Simulator(Rules(7, 8))
    games, _ = simulator.play(simulator.new_games(6, 0), load_policy("bcts").weights, 9)
    first, second = (simulator.boards(batch) for batch in _both_ways(games, 7))
    assert np.array_equal(first, second[..., ::-1])
    assert np.array_equal(first[1::2], simulator.boards(games)[1::2])


def test_the_rounded_network_gives_the_values_that_torch_fitted():
    from agents.learners.value.network import ValueNetwork

    simulator, bcts = Simulator(), load_policy("bcts").weights
    games, _ = simulator.play(simulator.new_games(12, 0), bcts, 20)
    after, _ = simulator.step(games, simulator.shortlist(games, bcts, 1).actions[:, 0])
    targets = np.linspace(-12, -1, 12, dtype=np.float32)
    network = ValueNetwork(layer_shapes(Rules(), TINY.hidden), np.random.default_rng(0))
    for rate in np.linspace(0.01, 0, 200):
        network.fit(*patterns(simulator, after), targets, rate)
    assert ValuePolicy(network.rounded(), 1).choose(simulator, games)[1] == pytest.approx(targets, abs=0.1)


@pytest.mark.parametrize(
    "setting",
    [{"boards": 3}, {"units": 48}, {"candidates": 0}, {"discount": 1}, {"learning_rate": np.nan}, {"hostility": "1"}],
)
def test_bad_settings_are_refused_by_name(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        ValueIteration(**setting)


def test_without_torch_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match=r"needs torch: .*\[value\]"):
        TINY.check(Rules())
