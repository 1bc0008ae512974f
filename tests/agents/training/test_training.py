import csv
import json
import re
import shutil
import signal
from dataclasses import dataclass

import numpy as np
import pytest
from commands import error, output, summary

from agents import Learner, LinearPolicy, Run, evaluate, load_policy, train
from agents.cli import main
from agents.learners import LEARNERS, learner_class
from agents.training import replication
from regression import progress
from tetris_gym import Rules

LOW = Rules(6, 6)
QUICK = ("train", "m-learning", "--iterations", 6, "--games", 5, "--height", 6, "--jobs", 1)
# Settings that make each learner's iterations short.
SMALL = {
    "m-learning": {},
    "cbmpi": {"states": 40},
    "dpi": {"states": 40},
    "cross-entropy": {"population": 20},
    "ppo": {},
    "value": {"boards": 16},
}


@dataclass(frozen=True, kw_only=True)
class RandomWalk(Learner):
    """Keeps a snapshot, and stops as if killed once `STOPS` lists its iteration."""

    iterations: int = 6
    name = "random-walk"
    told = "nothing"

    def learn(self, run):
        state = run.resumed or {"weights": -np.ones(8), "done": np.array(0)}
        run.snapshot = lambda: state
        for iteration in range(state["done"] + 1, self.iterations + 1):
            if iteration in STOPS:
                raise KeyboardInterrupt
            LEARNED.append(iteration)
            state = {
                "weights": state["weights"] + run.rng("walk", iteration).normal(size=8),
                "done": np.array(iteration),
            }
            yield LinearPolicy(state["weights"], rules=run.rules), 10 * iteration


STOPS, LEARNED = [], []


def scores(folder):
    with (folder / "curve.csv").open() as file:
        return [{**row, "seconds": None} for row in csv.DictReader(file)]


@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_keeps_the_contract(name, tmp_path):
    if name in ("ppo", "value"):
        pytest.importorskip("sb3_contrib")
    learner = learner_class(name)(iterations=2, **SMALL[name])
    assert learner.name == name and learner.told
    with pytest.raises(AttributeError):
        learner.iterations = 3
    result = train(learner, tmp_path, rules=LOW, seed=3, games=20, max_pieces=500, jobs=1)
    last = result.curve.points[-1]

    saved = load_policy(tmp_path)
    assert saved.rules == LOW
    assert np.array_equal(evaluate(saved, 20, 3, max_pieces=500).lines, result.lines[0])
    again = list(learner.learn(Run(LOW, seed=3, jobs=2)))
    assert len(again) == last.iteration == 2 and 0 < again[0][1] < again[1][1] == last.calls
    assert again[-1][0].to_json() == saved.to_json()
    assert list(learner.learn(Run(LOW, seed=3, replication=1)))[-1][0].to_json() != saved.to_json()


def test_the_files_and_the_summary_agree(capsys, tmp_path):
    result = summary(capsys, *QUICK, "--replications", 3, "--out", tmp_path)
    finals = [float(row["mean_lines"]) for row in scores(tmp_path) if row["iteration"] == "6"]
    assert result["mean_lines"] == pytest.approx(np.mean(finals))
    assert result["std_error"] == pytest.approx(np.std(finals, ddof=1) / 3**0.5)
    assert list(scores(tmp_path)[0])[:5] == ["replication", "iteration", "calls", "seconds", "mean_lines"]
    assert scores(tmp_path)[0]["rules"] == "10x6, uniform, before_clear"
    assert evaluate(load_policy(tmp_path / "policy-2.json"), 5, replication=2).mean_lines == finals[2]
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")
    assert all("format_version" in json.loads(file.read_text()) for file in tmp_path.rglob("*.json"))
    assert "3 replications of 5 games" in output(capsys, *QUICK, "--replications", 3, "--out", tmp_path)


def test_one_replication_has_the_error_of_its_games(capsys, tmp_path):
    result = summary(capsys, *QUICK, "--out", tmp_path)
    assert result["std_error"] == evaluate(load_policy(tmp_path), 5).std_error


def test_other_settings_never_overwrite_results(capsys, tmp_path):
    output(capsys, *QUICK, "--out", tmp_path, "--replications", 2)
    before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    for other, cause in (
        (("--seed", 1), "seed was 0, now 1"),
        (("--penalty", "ridge"), "penalty"),
        ((), "more than 1"),
    ):
        assert cause in error(capsys, *QUICK, "--out", tmp_path, *other)
    assert before == {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    "tokens", [("--replications", 0), ("--curve-games", 0), ("--features", "hols"), ("--seed", -1), ("--width", 2)]
)
def test_bad_settings_are_refused_before_anything_is_written(capsys, tmp_path, tokens):
    assert tokens[0][2:6] in error(capsys, *QUICK, "--out", tmp_path / "new", *tokens)
    assert not (tmp_path / "new").exists()


def test_a_stopped_run_resumes_to_the_scores_of_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr(replication, "SNAPSHOT_SECONDS", 0)
    options = {"rules": LOW, "games": 5, "jobs": 1}
    train(RandomWalk(), tmp_path / "whole", replications=2, **options)
    train(RandomWalk(), tmp_path / "broken", replications=1, **options)
    STOPS.append(4)
    with pytest.raises(KeyboardInterrupt):
        train(RandomWalk(), tmp_path / "broken", replications=2, **options)
    STOPS.clear()

    shutil.copytree(tmp_path / "broken", tmp_path / "damaged")
    (tmp_path / "damaged/snapshots/0001.npz").write_bytes(b"PK")
    with pytest.raises(ValueError, match=r"0001\.npz is damaged"):
        train(RandomWalk(), tmp_path / "damaged", replications=2, **options)

    LEARNED.clear()
    train(RandomWalk(), tmp_path / "broken", replications=2, **options)
    assert LEARNED == [4, 5, 6]
    assert scores(tmp_path / "broken") == scores(tmp_path / "whole")
    assert not (tmp_path / "broken/snapshots").exists()


def test_one_replication_says_what_its_error_covers(capsys, tmp_path):
    assert "not how runs differ" in output(capsys, *QUICK, "--out", tmp_path)
    assert summary(capsys, *QUICK, "--out", tmp_path)["std_error_over"] == "games"
    assert summary(capsys, *QUICK, "--out", tmp_path, "--replications", 2)["std_error_over"] == "replications"


def test_capped_replications_give_the_mean_of_their_own_estimates():
    result = train(RandomWalk(iterations=1), rules=Rules(4, 6), games=4000, max_pieces=100, replications=3, jobs=1)
    own = [
        evaluate(policy, 4000, max_pieces=100, replication=index).lines_per_lost_game
        for index, policy in enumerate(result.policies)
    ]
    np.testing.assert_allclose(result.summary()["lines_per_lost_game"], np.mean(own))


def test_a_learners_own_error_keeps_its_traceback(tmp_path, monkeypatch):
    monkeypatch.setattr(learner_class("m-learning"), "learn", lambda self, run: int("bug"))
    with pytest.raises(ValueError, match="invalid literal"):
        main([*map(str, QUICK), "--out", str(tmp_path)])


def test_a_long_wait_shows_progress_and_a_remedy(tmp_path, monkeypatch):
    said, wanted = [], (r"scoring iteration 3: .* left", "--score estimate")

    def interrupt_once_all_is_said(line):
        said.append(line)
        if all(re.search(pattern, "\n".join(said)) for pattern in wanted) or len(said) > 60:
            monkeypatch.setattr(progress, "_say", print)
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(progress, "_say", interrupt_once_all_is_said)
    monkeypatch.setattr(progress, "FIRST_LINE_SECONDS", 0.01)
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0.1)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    try:
        assert main(["train", "m-learning", "--height", "50", "--score", "games", "--out", str(tmp_path)]) == 130
    finally:
        signal.signal(signal.SIGINT, before)
    assert len(said) <= 60


# The calls of two iterations, and the lines of 20 games. A change here needs a new `revision` of that learner.
@pytest.mark.parametrize(
    ("name", "settings", "revision", "calls", "lines"),
    [
        ("m-learning", {}, 1, 195, 332),
        ("m-learning", {"preset": "efficient"}, 2, 4651, 438),
        ("cbmpi", {"states": 40}, 1, 1109, 250),
        ("dpi", {"states": 40}, 1, 1109, 145),
        ("cross-entropy", {"population": 20}, 1, 4536, 359),
    ],
)
def test_results_change_only_with_the_revision(name, settings, revision, calls, lines):
    learner = learner_class(name)(iterations=2, **settings)
    result = train(learner, rules=LOW, games=20, jobs=1)
    assert (learner.revision, result.curve.points[-1].calls, result.lines.sum()) == (revision, calls, lines)
