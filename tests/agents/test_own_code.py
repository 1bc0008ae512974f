"""A user's own learner, policy and features, from a file or from Python."""

import csv
import json
import os
import re
import sys
import threading
import traceback
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from commands import error, output, summary

from agents import (
    FunctionPolicy,
    Learner,
    LinearPolicy,
    Policy,
    compare,
    estimate,
    evaluate,
    load_policy,
    save_policy,
    solve,
    train,
    watch,
)
from agents.cli import main
from agents.learners import learner_class
from tetris_gym import Rules, Simulator

LOW = Rules(6, 6)
SMALL = {"rules": LOW, "games": 5, "jobs": 1}
ON_LOW = ("--width", 6, "--height", 6, "--games", 5)
BCTS = load_policy("bcts")
TUTORIAL = re.search(
    r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/how-to/own-learner.md").read_text(), re.S
)[1]
FILE = """
import numpy as np
from os import system
from agents import Learner, Policy, load_policy

def bumps(after):
    return np.abs(np.diff(after.heights, axis=1)).sum(1)

def lowest(observations, masks):
    return np.where(masks, observations[..., 0], np.inf).argmin(1)

def opens(observations, masks):
    open("no such file")

class First(Policy):
    def actions(self, simulator, states):
        return simulator.afterstates(states).mask.argmax(1)

class Plain(Learner):
    def learn(self, run):
        for calls in range(3):
            yield First(), calls
"""


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("mine.py").write_text(FILE)
    yield tmp_path
    sys.modules.pop("mine", None)


def bumps(after):
    return np.abs(np.diff(after.heights, axis=1)).sum(1)


def like_bcts(observations, masks):
    return BCTS(observations, masks)


class Bare(Policy):
    def actions(self, simulator, states):
        return BCTS.actions(simulator, states)


class Overriding(LinearPolicy):
    def actions(self, simulator, states):
        return BCTS.actions(simulator, states)


class Saved(Policy):
    def __init__(self, weights):
        self.weights = weights

    def actions(self, simulator, states):
        return simulator.shortlist(states, self.weights, 1).actions[:, 0]

    def to_json(self):
        return {"weights": self.weights}

    @classmethod
    def from_json(cls, stored, rules):
        return cls(np.array(stored["weights"]))


def yielding(policy, count=3):
    class Yields(Learner):
        def learn(self, run):
            for calls in range(count):
                yield policy, calls

    return Yields()


def test_from_the_tutorials_file_to_a_paper_locally_and_on_dask(here, capsys):
    pytest.importorskip("torch")
    distributed = pytest.importorskip("distributed")
    Path("net.py").write_text(TUTORIAL)
    agents = ("net.py:Mine:label=ours", "m-learning", "bcts")
    tokens = ("compare", *agents, *ON_LOW, "--iterations", 2, "--replications", 2)

    def scores(*more):
        return [own["mean_lines"] for own in summary(capsys, *tokens, *more)["agents"]]

    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as dask:
        remote = ("--scheduler", dask.scheduler_address, "--out", "remote")
        first = scores(*remote)
        assert first == scores("--jobs", 1, "--out", "local")
        Path("net.py").write_text(TUTORIAL.replace("self.rate)", "-self.rate * 0)"))
        assert "edited" in error(capsys, *tokens, *remote)
        edited = scores(*remote, "--fresh")
    assert edited[0] != first[0] and edited[1:] == first[1:]
    assert Path("remote/calls.pdf").read_bytes().startswith(b"%PDF")
    assert "ours &" in Path("remote/comparison.tex").read_text()
    output(capsys, "watch", "local/ours", "--code", "net.py", "--gif", "a.gif", "--max-pieces", 3)
    assert Path("a.gif").read_bytes().startswith(b"GIF")


@pytest.mark.parametrize("policy", [like_bcts, Bare(), Overriding(np.ones(8)), Saved(BCTS.weights)])
def test_a_learner_may_yield_any_policy(policy, tmp_path):
    expected = evaluate(BCTS, **SMALL).lines
    for _ in range(2):
        result = train(yielding(policy), tmp_path, **SMALL)
        assert np.array_equal(result.lines[0], expected)
        assert [point.iteration for point in result.curve.points] == [1, 2, 3]
        if result.reused and not isinstance(policy, Saved):
            with pytest.raises(ValueError, match="not saved"):
                evaluate(result.policies[0])
        else:
            assert np.array_equal(evaluate(result.policies[0], **SMALL).lines, expected)
    assert (tmp_path / "policy.json").exists() == isinstance(policy, Saved)


def test_other_games_need_saved_policies(tmp_path):
    for name, policy in (("saved", Saved(BCTS.weights)), ("unsaved", like_bcts)):
        train(yielding(policy), tmp_path / name, **SMALL)
    more = SMALL | {"games": 9}
    again = train(yielding(Saved(BCTS.weights)), tmp_path / "saved", **more)
    assert again.reused and [at.mean_lines for at in again.curve.points] == [evaluate(BCTS, **more).mean_lines] * 3
    with pytest.raises(ValueError, match=r"score as before \(--games 5, and no cap"):
        train(yielding(like_bcts), tmp_path / "unsaved", **more)


def test_each_checkpoint_is_saved_as_it_was_then(tmp_path):
    class InPlace(Learner):
        def learn(self, run):
            policy = Saved(np.ones(8))
            yield policy, 1
            policy.weights[:] = BCTS.weights
            yield policy, 2

    train(InPlace(), tmp_path, **SMALL)
    early, _ = train(InPlace(), tmp_path, **SMALL | {"games": 9}).curve.points
    assert early.mean_lines == evaluate(LinearPolicy(np.ones(8)), 9, rules=LOW).mean_lines


def test_policies_come_back_from_workers_and_that_is_no_edit(tmp_path):
    class Closes(Learner):
        def learn(self, run):
            lock = threading.Lock() if run.replication else None
            yield (lambda observations, masks: (lock, self) and like_bcts(observations, masks)), 1

    options = SMALL | {"jobs": 2, "replications": 2}
    result = train(Closes(), tmp_path, **options)
    assert evaluate(result.policies[0], **SMALL).mean_lines == result.scores[0]
    with pytest.raises(ValueError, match="could not be sent back"):
        watch(result.policies[1])
    assert train(Closes(), tmp_path, **options).reused == 2


def test_a_plain_class_is_known_by_its_attributes(tmp_path):
    class Plain(Learner):
        def __init__(self, sign):
            self.sign = sign

        def learn(self, run):
            yield LinearPolicy(self.sign * BCTS.weights), 1

    train(Plain(1), tmp_path, **SMALL)
    with pytest.raises(ValueError, match="sign was 1, now -1"):
        train(Plain(-1), tmp_path, **SMALL)


def test_a_function_gets_the_learners_observation():
    @dataclass(frozen=True, kw_only=True)
    class OnBoards(Learner):
        observation: str = "afterstates"

        def learn(self, run):
            yield fewest_cells, 1

    def fewest_cells(boards, masks):
        return np.where(masks, boards.sum((2, 3)), 999).argmin(1)

    expected = evaluate(fewest_cells, observation="afterstates", **SMALL).lines
    assert np.array_equal(train(OnBoards(), **SMALL).lines[0], expected)
    named = FunctionPolicy(fewest_cells, observation="afterstates")
    assert np.array_equal(train(yielding(named), **SMALL).lines[0], expected)


def raises(observations, masks):
    return 1 / 0


def gives_one(observations, masks):
    return 0


def gives_nan(observations, masks):
    return np.full(len(masks), np.nan)


@pytest.mark.parametrize(
    ("function", "cause"), [(raises, "return 1 / 0"), (gives_one, "shape ()"), (gives_nan, "returned NaN")]
)
def test_a_faulty_function_is_named_at_its_first_call_and_loses_nothing(function, cause, tmp_path):
    class Fails(Learner):
        iterations = 100

        def learn(self, run):
            for calls in range(100):
                yield function if run.replication else BCTS, calls
                assert not run.replication, "it went on"

    with pytest.raises((ZeroDivisionError, ValueError)) as caught:
        train(Fails(), tmp_path, replications=2, **SMALL)
    shown = "".join(traceback.format_exception(caught.value))
    assert cause in shown and f"the policy '{function.__name__}'" in shown
    assert train(Fails(), tmp_path, **SMALL).reused == 1
    with pytest.raises((ZeroDivisionError, ValueError)):
        compare({"first": yielding(BCTS), "faulty": function}, tmp_path / "all", **SMALL)
    assert not (tmp_path / "all").exists()


@pytest.mark.parametrize("outcome", [BCTS, (BCTS, None), (BCTS, -1), (BCTS, float("nan")), (1, BCTS), ("bcts", 1)])
def test_a_wrong_yield_is_refused(outcome):
    class Wrong(Learner):
        def learn(self, run):
            yield outcome

    with pytest.raises(ValueError, match=r"must yield a policy|a policy must"):
        train(Wrong(), **SMALL)


def test_a_memory_follows_its_own_game(monkeypatch):
    monkeypatch.setattr("agents.scoring.games._AT_ONCE", 3)
    moves = np.full(10, -1)

    def counts(observations, masks, games):
        assert games.total == 10 and np.array_equal(games.restarted, moves[games.ids] < 0)
        moves[games.ids] = np.where(games.restarted, 1, moves[games.ids] + 1)
        return BCTS(observations, masks)

    assert np.array_equal(evaluate(counts, 10, rules=LOW).placed, moves)


def test_whatever_clones_games_refuses_a_memory():
    class Remembers(Policy):
        def actions(self, simulator, states, games):
            raise AssertionError

    simulator = Simulator()
    for policy in (Remembers(), FunctionPolicy(lambda observations, masks, games: 1 / 0)):
        for call in (estimate, partial(solve, rules=Rules(4, 4))):
            with pytest.raises(ValueError, match="clones games"):
                call(policy)
        with pytest.raises(ValueError, match="clones games"):
            simulator.rollouts(simulator.new_games(1), policy, 2)
        with pytest.raises(ValueError, match="--score games"):
            train(yielding(policy), score="estimate")


@pytest.mark.parametrize(
    ("name", "settings"), [("cbmpi", {"states": 40}), ("dpi", {"states": 40}), ("cross-entropy", {"population": 20})]
)
@pytest.mark.parametrize("function", [bumps, lambda after: bumps(after)])
def test_linear_learners_take_own_features(name, settings, function, tmp_path):
    kind = partial(learner_class(name), iterations=2, **settings)
    built_in = train(kind(features="dt,bumpiness"), **SMALL)
    for _ in range(2):
        own = train(kind(features=["dt", function]), tmp_path, **SMALL)
        assert np.array_equal(own.policies[0].weights, built_in.policies[0].weights)
        assert np.array_equal(own.lines, built_in.lines)
    assert (tmp_path / "scalars.csv").exists()


def test_the_commands_take_code_from_a_file_or_a_module(here, capsys):
    def lines(*tokens):
        return summary(capsys, "evaluate", *tokens, *ON_LOW)["mean_lines"]

    expected = evaluate(LinearPolicy([-1], ["bumpiness"]), **SMALL).mean_lines
    assert lines("mine.py:lowest", "--features", "mine.py:bumps") == expected
    assert lines("mine:lowest", "--features", "bumpiness") == expected
    trained = summary(capsys, "train", "mine.py", *ON_LOW, "--out", "plain")
    assert (trained["agent"], trained["mean_lines"]) == ("Plain", lines("mine.py:First"))
    assert "holds no policy" in error(capsys, "evaluate", "plain")
    lineup = ("compare", "plain:label=a", "mine.py:lowest:features=bumpiness,label=b", "--replications", 1)
    assert summary(capsys, *lineup, *ON_LOW, "--out", "both")["agents"][1]["mean_lines"] == expected
    shared = ("compare", "mine.py:lowest", "mine.py:First", "bcts", "--features", "bumpiness", "--replications", 1)
    assert summary(capsys, *shared, *ON_LOW, "--out", "shared")["agents"][0]["mean_lines"] == expected
    with pytest.raises(FileNotFoundError) as caught:
        main(["evaluate", "mine.py:opens"])
    assert "'opens'" in caught.value.__notes__[0]


def test_an_edited_feature_is_an_edit(here, capsys):
    tokens = (
        "train",
        "dpi",
        "--states",
        20,
        "--iterations",
        1,
        "--features",
        "dt,mine.py:bumps",
        *ON_LOW,
        "--out",
        "r",
    )
    trained = summary(capsys, *tokens)
    assert "your own bumps" in error(capsys, "evaluate", "r")
    assert summary(capsys, "evaluate", "r", "--code", "mine.py", "--games", 5)["mean_lines"] == trained["mean_lines"]
    Path("mine.py").write_text(FILE.replace(".sum(1)", ".max(1)"))
    assert "edited" in error(capsys, *tokens)


@pytest.mark.parametrize(
    ("tokens", "cause"),
    [
        (("evaluate", "mine.py:Frist"), "it defines bumps, lowest"),
        (("evaluate", "other.py:act"), "no Python file other.py"),
        (("evaluate", "no_such.module:act"), "no_such.module"),
        (("evaluate", "mine.py:Plain"), "a policy must"),
        (("evaluate", "bcts", "--features", "dt"), "brings its own"),
        (("train", "mine.py:First", "--out", "r"), "no subclass of agents.Learner"),
        (("compare", "mine.py:Plain:rate=1", "--out", "r"), "iterations, label"),
    ],
)
def test_wrong_names(here, capsys, tokens, cause):
    assert cause in error(capsys, *tokens)


def test_a_file_reaches_only_the_code_that_is_handed_over(here, capsys):
    save_policy(LinearPolicy([-1], [bumps]), "p.json")
    assert load_policy("p.json", code=[bumps]).features == (bumps,)
    stored = json.loads(Path("p.json").read_text())
    for change in ({"features": [{"own": "system"}]}, {"kind": "own", "class": "mine:First", "state": {}}):
        Path("p.json").write_text(json.dumps(stored | change))
        assert "needs your own" in error(capsys, "evaluate", "p.json", "--code", "mine.py")


def test_a_function_is_never_taken_for_its_namesake(tmp_path):
    def holes(after):
        return after.lines

    save_policy(LinearPolicy([1, 1], [holes, partial(bumps)]), tmp_path / "p.json")
    with pytest.raises(ValueError, match="holes and feature_1"):
        load_policy(tmp_path / "p.json", code=[bumps])
    assert load_policy(tmp_path / "p.json", code=[holes, {"feature_1": bumps}]).features == (holes, bumps)


def test_scalars_reach_the_table_and_tensorboard(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")

    class Logs(Learner):
        iterations = 4

        def checkpoints(self):
            return [2]

        def learn(self, run):
            for iteration in range(1, 5):
                run.log(loss=iteration)
                run.log(loss=np.float32(3 * iteration), **({"odd": 1} if iteration % 2 else {}))
                yield BCTS, 10 * iteration

    score = train(Logs(), tmp_path, tensorboard=True, **SMALL).mean_lines
    with (tmp_path / "scalars.csv").open() as file:
        rows = [(row["calls"], row["loss"], row["odd"], bool(row["mean_lines"])) for row in csv.DictReader(file)]
    assert rows == [(f"{10 * i}", f"{2.0 * i}", "1.0" * (i % 2), i % 2 == 0) for i in range(1, 5)]
    board = events.EventAccumulator(os.fspath(tmp_path / "tensorboard/0000")).Reload()
    assert [(event.step, event.value) for event in board.Scalars("loss")] == [(10, 2), (20, 4), (30, 6), (40, 8)]
    assert board.Scalars("mean_lines")[-1].value == pytest.approx(score)
    train(Logs(), tmp_path, fresh=True, **SMALL)
    assert not (tmp_path / "tensorboard").exists()


def test_a_network_is_a_function_of_the_board():
    policy, env = load_policy("value"), gym.make("tetris_gym:StewTetris-v0", observation="board")
    observation, info = env.reset(seed=0)
    expected, _ = policy.play(policy.simulator(policy.rules), env.unwrapped.clone_state().array, 200)
    for _ in range(200):
        observation, *_, info = env.step(policy(observation, info["action_mask"]))
    assert env.unwrapped.clone_state().array.tobytes() == expected.tobytes()
    with pytest.raises(ValueError, match='observation="board"'):
        policy(np.zeros((34, 8)), info["action_mask"])
