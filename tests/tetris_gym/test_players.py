"""A user's policy in the simulator."""

import functools

import numpy as np
import pytest

from agents import load_policy
from tetris_gym import Rules, Simulator, TetrisVectorEnv
from tetris_gym.players import remembers

BCTS = load_policy("bcts")
RULES = [Rules(6, 6, "bag"), Rules(5, 4, "nes", preview=1, hold=True, scoring="nes")]


def positions(simulator):
    return simulator.play(simulator.new_games(12, seed=0), -np.ones(8), 9)[0]


@pytest.mark.parametrize("rules", RULES, ids=str)
@pytest.mark.parametrize("observation", ["features", "board", "afterstates", "image"])
def test_observe_is_what_the_environment_shows(rules, observation):
    envs = TetrisVectorEnv(12, observation=observation, **vars(rules))
    states = positions(envs.simulator)
    obs, info = envs.restore_state(states)
    np.testing.assert_equal(envs.simulator.observe(states, observation), (obs, info["action_mask"] == 1))
    assert envs.simulator.observe(states[:0], observation)[1].shape == (0, rules.actions)


@pytest.mark.parametrize("rules", RULES, ids=str)
def test_a_linear_policy_rolls_out_as_its_weights_do(rules):
    def greedy(obs, masks):
        return BCTS(obs["features"] if rules.preview else obs, masks)

    def results(policy, **options):
        simulator, rng = Simulator(rules), np.random.default_rng(1)
        candidates = rng.random((12, rules.actions)) < 0.7
        rollouts = simulator.rollouts(
            positions(simulator), policy, 9, 3, discount=0.9, candidates=candidates, seed=rng, **options
        )
        assert 0 < rollouts.lost[rollouts.mask].mean() < 1
        return [*rollouts, simulator.calls, rng.random()]

    np.testing.assert_equal(results(BCTS), results(BCTS.weights))
    np.testing.assert_equal(results(greedy), results(BCTS.weights, look_ahead=False))


def test_a_policy_cannot_read_the_coming_pieces():
    class Peeker:
        def __init__(self):
            self.dealt, self.foreseen = [], []

        def simulator(self, rules, jobs=None):
            return Simulator(rules, "bcts", jobs)

        def actions(self, simulator, states):
            actions = BCTS.actions(simulator, states)
            self.dealt.append(states["piece"].copy())
            self.foreseen.append(simulator.step(states, actions)[0]["piece"])
            states["rows"] = 0
            return actions

    simulator, peeker = Simulator(), Peeker()
    games = simulator.new_games(1, seed=0)
    rollouts = simulator.rollouts(games, peeker, 4, 100, seed=0)
    assert np.mean(np.equal(peeker.foreseen[:-1], peeker.dealt[1:])) == pytest.approx(1 / 7, abs=0.04)
    assert simulator.calls == rollouts.pieces.sum() + np.size(peeker.dealt)  # its own steps count too
    assert np.array_equal(rollouts.states, simulator.rollouts(games, BCTS.weights, 4, 100, seed=0).states)


def test_a_masked_action_loses_its_rollout():
    simulator = Simulator(Rules(4, 4))
    games = simulator.new_games(9, seed=0)
    rollouts = simulator.rollouts(games, lambda obs, masks: masks.argmin(1), 9, observation="board", seed=0)
    first = rollouts.pieces[..., 0] == 1
    assert first.any() and rollouts.lost[rollouts.mask].all()
    assert np.array_equal(rollouts.features[:, :, 0][first], simulator.afterstates(games).features[first])


def recurrent(observations, masks, games):
    return masks.argmax(1)


class Recurrent:
    def __call__(self, observations, masks, *, games=None):
        return masks.argmax(1)


class Asks:
    def actions(self, simulator, states, games):
        raise AssertionError

    def simulator(self, rules, jobs=None):
        raise AssertionError


class Says(Asks):
    remembers = True

    def actions(self, simulator, states):
        raise AssertionError


@pytest.mark.parametrize("policy", [recurrent, functools.partial(recurrent), Recurrent(), Asks(), Says()])
def test_a_policy_that_remembers_is_refused(policy):
    simulator = Simulator()
    with pytest.raises(ValueError, match="rollouts clones games"):
        simulator.rollouts(simulator.new_games(1), policy, 2)
    assert not any(map(remembers, (BCTS, max, np.argmax, lambda *seen, **more: 0)))


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (lambda masks: masks.argmax(), r"shape \(\)"),
        (lambda masks: masks.argmax(1) * 1.0, "float64"),
        (lambda masks: masks.argmax(1) * np.nan, "NaN"),
        (lambda masks: masks.argmax(1) - 1, "-1, but actions must be from 0 to 33"),
        (lambda masks: 1 // 0, "by zero"),
    ],
)
def test_a_fault_names_the_policy(result, cause):
    def mine(observations, masks):
        return result(masks)

    simulator = Simulator()
    with pytest.raises((ValueError, ZeroDivisionError), match=f"(?s)(?=.*{cause})(?=.*policy 'mine')"):
        simulator.rollouts(simulator.new_games(1), mine, 2)
