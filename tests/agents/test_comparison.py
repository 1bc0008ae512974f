import csv

import numpy as np
import pytest
from commands import error, output, summary
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from agents import load_policy
from agents.cli import main
from agents.learners.m_learning import MLearning
from agents.reports.curves import Curve, Point, read_curve
from tetris_gym import Rules

QUICK = ("--iterations", 5, "--games", 5, "--replications", 4, "--height", 6, "--jobs", 1)
HEADER = "replication,iteration,calls,seconds,mean_lines\n"
OWN = HEADER + "0,0,0,0,1\n0,1,1000,0.5,20.5\n1,0,0,0,2\n1,1,1200,0.7,30\n"


def finals(folder):
    return [point.mean_lines for point in read_curve(folder / "curve.csv", Rules(height=6)).finals().values()]


def test_agents_meet_the_same_games_and_get_paired_intervals(capsys, tmp_path):
    agents = (
        "m-learning:penalty=equal-weights",
        "m-learning:penalty=ridge",
        "m-learning:penalty=equal-weights,iterations=3",
    )
    equal, ridge, twin = summary(capsys, "compare", *agents, *QUICK, "--out", tmp_path)["agents"]
    assert (twin["difference"], twin["difference_high"]) == (0, 0) and twin["calls"] < equal["calls"]
    paired = stats.ttest_rel(
        finals(tmp_path / "m-learning_penalty=ridge"), finals(tmp_path / "m-learning_penalty=equal-weights")
    )
    assert (ridge["difference_low"], ridge["difference_high"]) == pytest.approx(tuple(paired.confidence_interval()))
    assert "directions" in ridge["told"]
    assert all((tmp_path / name).read_bytes().startswith(b"\x89PNG") for name in ("calls.png", "seconds.png"))


def test_features_put_agents_on_an_equal_footing(capsys, tmp_path):
    agents = ("m-learning", "cbmpi:states=20", "dpi:features=holes,landing_height,states=20")
    output(capsys, "compare", *agents, "--features", "dellacherie", *QUICK, "--out", tmp_path)
    features = sorted(load_policy(file).features for file in tmp_path.glob("*/policy.json"))
    assert features == [load_policy("dellacherie").features] * 2 + [("holes", "landing_height")]


def test_a_users_curve_joins_and_its_name_stays_text(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = r"=[red]$\mine^$.csv"
    (tmp_path / name).write_text(OWN)
    assert name in output(capsys, "compare", "m-learning", name, *QUICK, "--out", "out")
    with (tmp_path / "out/comparison.csv").open() as file:
        own = list(csv.DictReader(file))[1]
    assert (own["agent"], own["mean_lines"], own["calls"]) == (f"'{name}", "25.25", "1100.0")
    assert own["told"] == "not stated, nor its rules"


def test_a_curve_as_a_spreadsheet_saves_it(tmp_path):
    (tmp_path / "a.csv").write_text(OWN)
    messy = OWN.replace(",", ";").replace(".", ",").replace("mean_lines", " Mean Lines").replace("\n", "\r\n")
    (tmp_path / "b.csv").write_text(f"My method\r\n\r\n{messy}\r\n", encoding="utf-8-sig")
    assert read_curve(tmp_path / "a.csv", Rules()) == read_curve(tmp_path / "b.csv", Rules())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (OWN.replace("calls", "steps"), "no column 'calls'"),
        (OWN.replace("20.5", "2o"), "2o"),
        (OWN.replace("20.5", ""), "has no value"),
        (OWN.replace("1000", "-5"), "'calls' is -5"),
        (OWN.replace("1,1,1200", "1,1.5,1200"), "whole number"),
        (OWN + "1,1,5,5,5\n", "repeats"),
        (HEADER.replace("\n", ",Rules\n") + '0,1,1,1,1,"10x6, bag, before_clear"\n', "other rules"),
        (HEADER, "own.csv"),
        (OWN + "2,0,0,0,4\n", "replication 2 lacks iteration 1"),
        (OWN.replace("1,0,0,0,2\n", ""), "replication 1 lacks iteration 0"),
    ],
)
def test_a_bad_curve_is_refused_before_training(capsys, tmp_path, text, cause):
    (tmp_path / "own.csv").write_text(text)
    assert cause in error(capsys, "compare", "m-learning", tmp_path / "own.csv", *QUICK, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("agents", "cause"),
    [
        (["q-learning"], "unknown agent 'q-learning'"),
        (["cbmpi:sates=3"], "states"),
        (["m-learning:penalty=lasso"], "ridge"),
        (["m-learning", "m-learning"], "twice"),
        (["cbmpi:states=20.5"], "whole number"),
        (["missing.csv"], "missing.csv"),
    ],
)
def test_bad_agents(capsys, tmp_path, agents, cause):
    assert cause in error(capsys, "compare", *agents, "--out", tmp_path)


@pytest.mark.parametrize("numbers", [(0, 1), (1, 2, 3, 4), (41, 42)])
def test_runs_that_do_not_pair_are_compared_unpaired(capsys, tmp_path, numbers):
    scores = [20 + 7 * index**2 for index in range(len(numbers))]
    rows = "".join(f"{number},1,10,1,{score}\n" for number, score in zip(numbers, scores, strict=True))
    (tmp_path / "own.csv").write_text(HEADER + rows)
    tokens = ("compare", "m-learning", tmp_path / "own.csv", *QUICK, "--out", tmp_path / "out")
    own, ours = summary(capsys, *tokens)["agents"][1], finals(tmp_path / "out/m-learning")
    welch = stats.ttest_ind(scores, ours, equal_var=False).confidence_interval()
    assert own["difference"] == pytest.approx(np.mean(scores) - np.mean(ours))
    assert (own["difference_low"], own["difference_high"]) == pytest.approx(tuple(welch))
    assert own["difference_basis"] == "unpaired" and "unpaired" in output(capsys, *tokens)


def test_no_difference_rests_on_capped_games(capsys, tmp_path):
    tokens = ("compare", "m-learning", "m-learning:penalty=none", *QUICK, "--max-pieces", 30, "--out", tmp_path)
    for own in summary(capsys, *tokens)["agents"]:
        assert (own["difference"], own["difference_low"], own["difference_basis"]) == (None, None, "capped")
    assert "≥" in output(capsys, *tokens)


def test_a_folder_with_no_result_takes_other_settings(capsys, tmp_path, monkeypatch):
    def interrupt(self, run):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(MLearning, "learn", interrupt)
        assert main(["compare", "m-learning", "--out", str(tmp_path), "--jobs", "1"]) == 130
    assert summary(capsys, "compare", "m-learning", *QUICK, "--seed", 1, "--out", tmp_path)["reused"] == 0


def test_every_folder_is_checked_before_any_agent_trains(capsys, tmp_path):
    output(capsys, "compare", "m-learning:label=A", *QUICK, "--out", tmp_path)
    agents = ("m-learning:label=B", "m-learning:label=A,penalty=ridge")
    assert "penalty" in error(capsys, "compare", *agents, *QUICK, "--out", tmp_path)
    assert not (tmp_path / "b").exists()
    result = summary(capsys, "compare", *agents, *QUICK, "--out", tmp_path, "--fresh")
    assert [own["agent"] for own in result["agents"]] == ["B", "A"] and result["reused"] == 0


@given(st.lists(st.tuples(*[st.floats(0, 1e15)] * 3), min_size=1, max_size=6), st.sampled_from([Rules(), None]))
def test_any_curve_that_is_written_opens(tmp_path_factory, rows, rules):
    curve = Curve([Point(0, index, *row, nominal_calls=row[0]) for index, row in enumerate(rows)], rules)
    path = tmp_path_factory.getbasetemp() / "any-curve.csv"
    curve.save(path)
    read = read_curve(path, Rules())
    assert read.rules == rules
    np.testing.assert_allclose(read.points, curve.points, rtol=1e-12, atol=1e-300)
