"""A folder never passes old results for new, never loses a user's file, and opens in every later release."""

import dataclasses
import json
import os
import re
import shutil
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from commands import error, output, summary
from hypothesis import given, settings
from hypothesis import strategies as st

from agents import load_policy, train
from agents.cli import main
from agents.learners import m_learning
from agents.learners.cross_entropy import CrossEntropy
from agents.learners.m_learning import MLearning
from tetris_gym import Rules

FIXTURES = Path(__file__).parents[2] / "fixtures"
QUICK = ("train", "m-learning", "--iterations", 6, "--height", 6, "--jobs", 1)
SMALL = {"rules": Rules(6, 6), "games": 5, "jobs": 1}
OWN_CODE = '''
from dataclasses import dataclass
import numpy as np
from agents import Learner, LinearPolicy

STEP, START, UNUSED = 0.5, {"holes": -1.0}, 1

class Mutation:
    def apply(self, weights, rng, scale=1):
        return weights + scale * STEP * rng.normal(size=8)

def first_weights():
    from own_helper import ones
    return ones() * START["holes"]

@dataclass(frozen=True, kw_only=True)
class Own(Learner):
    """Walks."""
    iterations: int = 6
    name, told = "random-walk", "nothing"

    def learn(self, run):
        weights = first_weights()
        for iteration in range(self.iterations):
            if run.replication in {101, 102} or self.name in {"a", "b", "c"}:
                return
            weights = Mutation().apply(weights, run.rng("walk", iteration))
            yield LinearPolicy(weights, rules=run.rules), iteration
'''
HELPER = "import numpy as np\ndef ones():\n    return np.ones(8)\n"


@pytest.fixture
def own_learner(tmp_path_factory, monkeypatch):
    """Makes the user's learner anew, with one piece of its code replaced."""

    def make(old="", new=""):
        folder = tmp_path_factory.mktemp("code")
        (folder / "own_helper.py").write_text(HELPER.replace(old, new))
        monkeypatch.syspath_prepend(folder)
        sys.modules.pop("own_helper", None)
        monkeypatch.setitem(sys.modules, "own", module := types.ModuleType("own"))
        exec(OWN_CODE.replace(old, new), vars(module))
        return module.Own()

    return make


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "edit",
    [
        ('"walk"', '"run"'),
        ("0.5", "0.6"),
        ("-1.0", "-2.0"),
        ("scale=1", "scale=2"),
        ("weights + scale", "weights - scale"),
        ("np.ones(8)", "np.arange(8)"),
    ],
)
def test_an_edited_learner_is_refused_until_it_starts_afresh(tmp_path, own_learner, edit):
    train(own_learner(), tmp_path, **SMALL)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=r"edited.*--fresh"):
        train(own_learner(*edit), tmp_path, **SMALL)
    assert contents(tmp_path) == before
    again = train(own_learner(*edit), tmp_path, fresh=True, **SMALL)
    assert again.reused == 0
    assert np.array_equal(load_policy(tmp_path).weights, train(own_learner(*edit), **SMALL).policies[0].weights)


def test_comments_and_unrelated_code_are_no_edit(tmp_path, own_learner, capsys):
    train(own_learner(), tmp_path, **SMALL)
    for edit in ("Walks.", "Strolls."), ("}, 1", "}, 2"), ("    def learn", "    # Why.\n\n    def learn"):
        assert train(own_learner(*edit), tmp_path, **SMALL).reused == 1
        assert "reused 1 of 1" in capsys.readouterr().err


def test_a_fingerprint_is_the_same_in_every_process(tmp_path):
    (tmp_path / "own_helper.py").write_text(HELPER)
    (tmp_path / "own.py").write_text(
        OWN_CODE + "from agents.training.fingerprint import method_of\nprint(method_of(Own()))"
    )
    run = [sys.executable, tmp_path / "own.py"]
    first, second = (subprocess.check_output(run, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12")
    assert first == second and b"None" not in first


def test_a_changed_preset_never_mixes_with_the_old_one(capsys, tmp_path, monkeypatch):
    output(capsys, *QUICK, "--out", tmp_path)
    assert None not in json.loads((tmp_path / "settings.json").read_text())["settings"]["learner"].values()
    assert summary(capsys, *QUICK, "--out", tmp_path, "--rollouts", 7)["reused"] == 1
    monkeypatch.setitem(m_learning.PRESETS["paper"], "rollouts", 3)
    assert "rollouts was 7, now 3" in error(capsys, *QUICK, "--out", tmp_path, "--replications", 2)


def test_results_of_an_earlier_revision_are_labelled_and_not_extended(capsys, tmp_path, monkeypatch):
    first = summary(capsys, *QUICK, "--out", tmp_path)
    monkeypatch.setattr(MLearning, "revision", 2)
    again = summary(capsys, *QUICK, "--out", tmp_path)
    assert again["mean_lines"] == first["mean_lines"] and "earlier" in again["provenance"] and not first["provenance"]
    assert "--fresh" in error(capsys, *QUICK, "--out", tmp_path, "--replications", 2)
    assert summary(capsys, *QUICK, "--out", tmp_path, "--replications", 2, "--fresh")["provenance"] is None


def test_other_scoring_games_need_no_training(capsys, tmp_path, monkeypatch):
    def curve(folder, *options):
        output(capsys, *QUICK, "--replications", 2, "--out", tmp_path / folder, *options)
        return np.loadtxt(tmp_path / folder / "curve.csv", delimiter=",", skiprows=1, usecols=(0, 1, 2, 4, 6))

    options = [("--games", 30), ("--games", 30, "--curve-games", 2), ("--games", 7, "--max-pieces", 40)]
    expected = [curve(str(index), *each) for index, each in enumerate(options)]
    curve("again", "--games", 5)
    monkeypatch.delattr(MLearning, "learn")
    for each, wanted in zip(options, expected, strict=True):
        assert np.array_equal(curve("again", *each), wanted)


def test_a_users_files_outlive_every_command(capsys, tmp_path):
    def add(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text("mine")

    add("snapshots/notes.txt", "snapshots/0007.npz")
    output(capsys, *QUICK, "--out", tmp_path)
    add("policy-2.json", "choices.csv", "report.md", "snapshots/0000.npz", "replications/notes.json")
    output(capsys, *QUICK, "--out", tmp_path, "--replications", 2)
    assert "policy-2.json is in the way" in error(capsys, *QUICK, "--out", tmp_path, "--replications", 3)
    assert "0000.npz is in the way" in error(capsys, *QUICK, "--out", tmp_path, "--fresh")
    (tmp_path / "snapshots/0000.npz").rename(tmp_path / "snapshots/kept.npz")
    assert "choices.csv is in the way" in error(capsys, *QUICK, "--out", tmp_path, "--fresh", "--write-choices")
    assert list(contents(tmp_path).values()).count(b"mine") == 7
    assert not (tmp_path / "policy-1.json").exists()


def test_a_snapshot_without_its_record_is_not_adopted(tmp_path):
    folder = shutil.copytree(FIXTURES / "stopped-v1", tmp_path / "run")
    (folder / "settings.json").unlink()
    with pytest.raises(ValueError, match=r"0000\.npz is in the way"):
        train(CrossEntropy(iterations=4, population=20, trials=1), folder, seed=1, **SMALL)


def test_a_replication_from_another_run_is_named(capsys, tmp_path):
    output(capsys, *QUICK, "--out", tmp_path / "narrow", "--width", 6, "--replications", 2)
    for count in (1, 2):
        output(capsys, *QUICK, "--out", tmp_path / str(count), "--replications", count)
        shutil.copy(tmp_path / "narrow/replications/0001.json", tmp_path / str(count) / "replications")
        assert "0001.json" in error(capsys, *QUICK, "--out", tmp_path / str(count), "--replications", 2)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    assert main([*map(str, QUICK), "--games", "2", "--out", str(folder)]) == 0
    return folder


def places(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value[:2]) if isinstance(value, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


@settings(max_examples=150)
@given(
    st.sampled_from(["settings.json", "replications/0000.json"]),
    st.sampled_from([..., None, "text", -1, 1.5, 10**30, [], {}, [[]]]),
    st.data(),
)
def test_any_edit_to_a_result_file_is_harmless_or_named(finished, tmp_path_factory, name, value, data):
    folder = shutil.copytree(finished, tmp_path_factory.mktemp("edited") / "run")
    stored = parent = json.loads((folder / name).read_text())
    *path, last = data.draw(st.sampled_from(list(places(stored))))
    for key in path:
        parent = parent[key]
    if value is ...:
        del parent[last]
    else:
        parent[last] = value
    (folder / name).write_text(json.dumps(stored))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("agents.training.folder.plot_curves", lambda *arguments: None)
        patch.setattr("agents.training.folder.save_figure", lambda *arguments: None)
        try:
            str(train(MLearning(iterations=6), folder, rules=Rules(height=6), games=2, jobs=1))
        except ValueError as refusal:
            assert refusal.is_refusal and str(folder) in str(refusal)


OLD_COMPARISON = (
    *("compare", "m-learning", "m-learning:preset=efficient,write-choices=true,budget=200"),
    *("--iterations", 3, "--height", 6, "--jobs", 1),
)


def test_a_comparison_from_the_first_release_reports_extends_and_starts_afresh(capsys, tmp_path):
    folder = shutil.copytree(FIXTURES / "comparison-v1", tmp_path / "old")
    (folder / "m-learning/report.md").write_text("mine")
    old = json.loads((folder / "summary.json").read_text())["agents"]
    again = summary(capsys, *OLD_COMPARISON, "--games", 5, "--replications", 2, "--out", folder)
    assert again["reused"] == 4 and all("earlier release" in own["provenance"] for own in again["agents"])
    assert [{name: own[name] for name in old[0]} for own in again["agents"]] == list(map(pytest.approx, old))

    # The efficient preset has changed since, and the paper preset has not.
    more = ("--games", 9, "--replications", 3)
    assert "cannot be extended" in error(capsys, *OLD_COMPARISON, *more, "--out", folder)
    paper = summary(capsys, "train", "m-learning", *OLD_COMPARISON[3:], *more, "--out", folder / "m-learning")
    fresh = summary(capsys, *OLD_COMPARISON, *more, "--out", folder, "--fresh")
    assert (paper["reused"], fresh["reused"]) == (2, 0)
    assert fresh["agents"][0]["mean_lines"] == pytest.approx(paper["mean_lines"])
    assert (folder / "m-learning/report.md").read_text() == "mine"


def test_a_stranger_in_a_folder_from_the_first_release_is_named(capsys, tmp_path):
    folder = shutil.copytree(FIXTURES / "comparison-v1", tmp_path / "old")
    file = folder / "m-learning/replications/0001.json"
    file.write_text(file.read_text().replace('"width": 10', '"width": 6'))
    assert "0001.json" in error(capsys, *OLD_COMPARISON, "--games", 5, "--replications", 2, "--out", folder)


def test_a_snapshot_from_the_first_release_resumes(tmp_path):
    folder = shutil.copytree(FIXTURES / "stopped-v1", tmp_path / "old")
    stored = json.loads(np.load(folder / "snapshots/0000.npz")["replication.json"].item())["curve"]
    learner = CrossEntropy(iterations=4, population=20, trials=1)
    resumed, unbroken = train(learner, folder, **SMALL), train(learner, **SMALL)
    assert resumed.curve.points[1].seconds == stored[1]["seconds"]
    assert [point._replace(seconds=0) for point in resumed.curve.points] == [
        point._replace(seconds=0) for point in unbroken.curve.points
    ]
    assert not (folder / "snapshots").exists()


def test_a_users_learner_from_the_first_release_reports_but_is_not_extended(tmp_path, own_learner):
    folder = shutil.copytree(FIXTURES / "training-v1", tmp_path / "old")
    old = json.loads((folder / "summary.json").read_text())
    again = train(own_learner(), folder, **SMALL)
    assert again.mean_lines == old["mean_lines"] and "earlier release" in str(again)
    with pytest.raises(ValueError, match="--fresh"):
        train(own_learner(), folder, replications=2, **SMALL)


def test_a_subclass_of_ours_is_a_users_learner(tmp_path):
    def subclass(last):
        @dataclasses.dataclass(frozen=True, kw_only=True)
        class Own(MLearning):
            def checkpoints(self):
                return [last]

        return Own(iterations=3)

    train(subclass(1), tmp_path, **SMALL)
    with pytest.raises(ValueError, match="edited"):
        train(subclass(2), tmp_path, **SMALL)


def test_a_rule_that_a_folder_lacks_has_its_default(capsys, tmp_path):
    first = summary(capsys, *QUICK, "--out", tmp_path)
    for file in tmp_path.rglob("*.json"):
        file.write_text(re.sub(r',\s*"overflow": "before_clear"', "", file.read_text()))
    assert load_policy(tmp_path).rules == Rules(height=6)
    assert summary(capsys, *QUICK, "--out", tmp_path) == first | {"reused": 1}
    assert "overflow was" in error(capsys, *QUICK, "--out", tmp_path, "--overflow", "after_clear")
