"""Scoring a run by estimates."""

import pytest
from commands import output, summary

from agents import estimate, load_policy
from agents.reports.curves import read_curve
from agents.reports.plots import plot_curves
from agents.training.scores import has_long_games
from tetris_gym import Rules

QUICK = ("--iterations", 3, "--jobs", 1)
EQUAL = ("train", "m-learning", "--penalty", "equal-weights", *QUICK)


def test_only_very_long_games_are_left_to_estimates():
    assert has_long_games(Rules(height=20), 500_000) and has_long_games(Rules(height=15), 50_000)
    assert not has_long_games(Rules(randomizer="bag", overflow="after_clear"), 500_000)
    assert not has_long_games(Rules(), 50_000) and not has_long_games(Rules(4, 50), 500_000)


def test_a_tall_board_is_scored_by_estimate_and_says_so(capsys, tmp_path):
    tokens = (*EQUAL, "--height", 19, "--precision", 0.2, "--out", tmp_path)
    assert "each an estimate" in output(capsys, *tokens)
    result, expected = summary(capsys, *tokens), estimate(load_policy(tmp_path), precision=0.2, jobs=1)
    assert (result["score"], result["reused"]) == ("estimate", 1)
    assert (result["mean_lines"], result["std_error"]) == (expected.mean_lines, expected.std_error)
    curve = read_curve(tmp_path / "curve.csv", Rules(height=19))
    assert plot_curves({"": curve}, "calls", curve.label).axes[0].get_ylabel() == "Mean lines cleared, estimated"


def test_a_cap_or_a_folder_of_whole_games_keeps_games(capsys, tmp_path):
    assert summary(capsys, *EQUAL, "--height", 20, "--max-pieces", 9, "--out", tmp_path / "a")["score"] == "games"
    weak = ("train", "m-learning", "--penalty", "none", *QUICK, "--height", 19, "--games", 2, "--out", tmp_path / "b")
    played = summary(capsys, *weak, "--score", "games")
    assert summary(capsys, *weak) == played | {"reused": 1}


def test_stored_policies_are_scored_again_by_estimate(capsys, tmp_path):
    tokens = (*EQUAL, "--height", 6, "--games", 2000, "--replications", 2, "--out", tmp_path)
    played, estimated = summary(capsys, *tokens), summary(capsys, *tokens, "--score", "estimate", "--precision", 0.02)
    assert (estimated["reused"], estimated["score"]) == (2, "estimate")
    assert estimated["mean_lines"] == pytest.approx(played["mean_lines"], rel=0.08)
    assert summary(capsys, *tokens) == played | {"reused": 2}


def test_an_estimate_that_has_not_converged_is_a_lower_bound(capsys, tmp_path):
    tokens = ("compare", "m-learning:penalty=equal-weights", *QUICK, "--height", 30, "--replications", 2)
    tokens += ("--score", "estimate", "--max-pieces", 1_000_000, "--out", tmp_path)
    (own,) = summary(capsys, *tokens)["agents"]
    assert (own["unconverged"], own["difference"], own["difference_basis"]) == (2, None, "unconverged")
    shown = output(capsys, *tokens)
    assert "≥" in shown and "did not converge" in shown
