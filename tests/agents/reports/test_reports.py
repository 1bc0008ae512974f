import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agents import compare, evaluate, load_policy
from agents.learners.m_learning import MLearning
from agents.reports import tables
from agents.reports.curves import Curve, Point
from agents.scoring.statistics import interquartile_mean
from tetris_gym import Rules


def curve(*scores):
    return Curve([Point(0, index, index, index, score, index) for index, score in enumerate(scores, 1)], Rules())


def test_a_fixed_policy_is_a_line_from_the_learners_games(tmp_path):
    low, bcts = Rules(6, 6), load_policy("bcts")
    Curve(curve(3, 5).points, low).save(tmp_path / "theirs.csv")
    agents = {"stew": MLearning(iterations=2), "bcts": bcts, "same": bcts.__call__, "theirs": tmp_path / "theirs.csv"}
    result = compare(agents, tmp_path / "out", rules=low, replications=3, games=5, jobs=1)
    scores = [evaluate(bcts, 5, rules=low, replication=index).mean_lines for index in range(3)]
    learner, fixed, same, theirs = result.standings
    assert fixed.mean_lines == same.mean_lines == pytest.approx(np.mean(scores)) and theirs.mean_lines == 5
    assert (fixed.difference_basis, fixed.fixed, learner.fixed) == ("paired", True, False)
    axes = result.plot().axes[0]
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["stew", "theirs", "bcts", "same"]
    assert list(axes.lines[-1].get_ydata()) == pytest.approx([fixed.mean_lines] * 2)
    assert (tmp_path / "out/bcts").exists() and not (tmp_path / "out/same").exists()
    assert b"<svg" in (tmp_path / "out/seconds.svg").read_bytes()
    assert b"/Type3" not in (tmp_path / "out/calls.pdf").read_bytes()


@pytest.mark.parametrize(("max_pieces", "suffix", "marker"), [(None, "", "o"), (5, " (a lower bound)", "^")])
def test_fixed_policies_alone_are_dots_with_error_bars(max_pieces, suffix, marker):
    policies = {"bcts": load_policy("bcts"), "$equal_$": load_policy("equal-weights")}
    result = compare(policies, rules=Rules(6, 6), replications=3, games=5, max_pieces=max_pieces, jobs=1)
    figure = result.plot()
    figure.draw_without_rendering()
    (axes,) = figure.axes
    assert [text.get_text() for text in axes.get_xticklabels()] == [label + suffix for label in policies]
    assert axes.get_xlabel() == ""
    for (dot, _, (bar,)), own in zip(axes.containers, result.standings, strict=True):
        assert dot.get_marker() == marker and dot.get_ydata()[0] == pytest.approx(own.mean_lines)
        assert bar.get_segments()[0][:, 1] == pytest.approx(own.mean_lines + own.std_error * np.array([-1, 1]))


@pytest.mark.parametrize(
    ("scores", "scale"), [((100, 4000), "linear"), ((0, 50), "linear"), ((10, 4000), "log"), ((0, 4000), "symlog")]
)
def test_scores_that_span_decades_get_a_log_axis(scores, scale):
    axes = compare({"a": curve(*scores)}).plot().axes[0]
    low, high = axes.get_ylim()
    assert axes.get_yscale() == scale and low <= scores[0] and scores[1] < high


def test_the_interquartile_mean_and_its_interval():
    values = np.random.default_rng(0).exponential(size=20)
    resampled = np.sort(np.random.default_rng(1).choice(values, (50_000, 20)))[:, 5:15].mean(1)
    found = interquartile_mean(values)
    assert found.estimate == pytest.approx(np.sort(values)[5:15].mean())
    assert found.ends == pytest.approx(np.percentile(resampled, [2.5, 97.5]), rel=0.04)
    assert interquartile_mean([7, 7, 7]) == (7, 7, 7) and interquartile_mean([7]).ends is None


@given(st.text("\\{}$&#^_%~|<>*[]`\n a"))
def test_a_label_stays_text(label):
    rows = [["agent", "lines"], [label, "1"]]
    row = tables.latex(rows, []).splitlines()[6].removesuffix(r" & 1 \\")
    assert not re.sub(r"\\text[a-z]+\{\}|\\[#$%&_{}]|\{[\[*]\}|[a \]]", "", row)
    cell = tables.markdown(rows, []).splitlines()[2].removeprefix("| ").removesuffix(" | 1 |")
    assert not re.sub(r"\\.|[a {}^%]", "", cell) and re.sub(r"\\(.)", r"\1", cell) == label.replace("\n", " ")
