"""A policy that is scored sees what the rules show a player, and what is scored is what `actions` does."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agents import LinearPolicy, Policy, evaluate, load_policy
from agents.reports import replay
from agents.scoring.referee import Referee
from tetris_gym import Rules, Simulator

BCTS, LOW = load_policy("bcts"), Rules(6, 6)


class Spy(Policy):
    """Plays as BCTS, and keeps all that it is shown."""

    rules, features = LOW, BCTS.features

    def __init__(self):
        self.shown = []

    def actions(self, simulator, states):
        assert states.base is None
        self.shown.append(states.copy())
        actions = BCTS.actions(simulator, states)
        states["lines"] += 1000
        return actions

    def play(self, simulator, states, max_pieces):
        raise AssertionError("it got the real games")


class Planner(Policy):
    """Searches two pieces deep, through the future of the state that it is given or through a fresh one."""

    rules, features = LOW, BCTS.features

    def __init__(self, reseeds):
        self.rng = np.random.default_rng(0) if reseeds else None

    def actions(self, simulator, states):
        states = states if self.rng is None else simulator.reseed(states, self.rng)
        first = simulator.shortlist(states, BCTS.weights, 4)
        after, _ = simulator.step(states.repeat(4), np.maximum(first.actions, 0).ravel())
        second = simulator.shortlist(after, BCTS.weights, 1).features[:, 0] @ BCTS.weights - 1e6 * after["lost"]
        values = np.where(first.actions >= 0, first.features @ BCTS.weights + second.reshape(-1, 4), -np.inf)
        return first.actions[np.arange(len(states)), values.argmax(1)]


def test_a_planner_scores_what_it_earns():
    peeking, fair = (evaluate(Planner(reseeds), 600) for reseeds in (False, True))
    assert abs(peeking.mean_lines - fair.mean_lines) < 3 * np.hypot(peeking.std_error, fair.std_error)
    simulator = Simulator(LOW)
    with_the_future, _ = Planner(False).play(simulator, simulator.new_games(600, 0), 10_000)
    assert with_the_future["lines"].mean() > 1.5 * fair.mean_lines


@given(st.integers(0, 2**32), st.sampled_from(["uniform", "bag"]), st.integers(0, 12), st.integers(1, 2**64 - 1))
def test_nothing_that_a_policy_is_shown_depends_on_the_hidden_pieces(seed, randomizer, moves, difference):
    spy = Spy()
    referee = Referee(spy, Rules(randomizer=randomizer), 1)
    games = referee.deal(3, seed)
    referee.play(games, np.arange(3), moves)
    twins = games.part(np.arange(3))
    twins.states["generator"] ^= np.uint64(difference)
    for each in games, twins:
        referee.move(each, np.arange(3))
    assert spy.shown[-1].tobytes() == spy.shown[-2].tobytes()


def test_a_decoy_foretells_no_better_than_chance():
    spy, simulator = Spy(), Simulator()
    evaluate(spy, 500, rules=Rules(), max_pieces=8)
    foretold = np.array([simulator.step(states, BCTS.actions(simulator, states))[0]["piece"] for states in spy.shown])
    dealt = np.array([states["piece"] for states in spy.shown])
    for other in dealt[1:], dealt[:-1], foretold[1:]:
        assert (foretold[:-1] == other).mean() == pytest.approx(1 / 7, abs=0.025)


def test_the_games_are_the_same_and_the_decoys_do_not_depend_on_the_batch():
    alone, among, watched = Spy(), Spy(), Spy()
    evaluate(alone, 1, jobs=1)
    assert np.array_equal(evaluate(among, 3000, jobs=2).lines, evaluate(BCTS, 3000, rules=LOW).lines)
    list(replay.scenes(watched, LOW, 0, None))
    for other in among, watched:
        assert all(own[0] == theirs[0] for own, theirs in zip(alone.shown, other.shown, strict=False))


def first_safe(simulator, states):
    return simulator.afterstates(states, boards=False).mask.argmax(1)


def test_an_overridden_method_is_what_is_scored():
    value = load_policy("value")
    patched = load_policy("bcts")
    patched.actions = first_safe
    own = {"actions": staticmethod(first_safe)}
    policies = [
        patched,
        type("Own", (LinearPolicy,), own)(BCTS.weights),
        type("Own", (type(value),), own)(value.layers, value.candidates),
    ]
    expected = evaluate(lambda observations, masks: masks.argmax(1), 20)
    for policy in policies:
        assert evaluate(policy, 20, max_pieces=1000).pieces == expected.pieces
        simulator = policy.simulator(Rules())
        assert policy.play(simulator, simulator.new_games(5, 0), 100)[0]["lost"].all()


def test_a_policys_own_simulator_never_holds_the_real_games():
    class Recording(Simulator):
        def step(self, states, actions):
            raise AssertionError("it got the real games")

    spy = Spy()
    spy.simulator = lambda rules, jobs: Recording(rules)
    assert evaluate(spy, 5).pieces > 0


def test_watching_a_masked_action_ends_the_game():
    spy = Spy()
    spy.actions = lambda simulator, states: np.full(len(states), LOW.actions - 1)
    assert list(replay.scenes(spy, LOW, 0, 100))[-1].lost
