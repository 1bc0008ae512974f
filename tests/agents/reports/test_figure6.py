import dataclasses

import pandas as pd
import pytest

from agents.reports import figure6
from tetris_gym import Rules


def test_the_agents_follow_the_supplements_protocol():
    for agent in figure6.AGENTS.values():
        expected = [1, 2, 3, 5, 10, 20, 30] if agent.name == "cbmpi" else [3, 5, 10, 20, 50, 100, 200, 300]
        assert agent.checkpoints() == expected
    budgets = [agent.nominal_calls(Rules()) for agent in figure6.AGENTS.values()]
    assert budgets == [2380] * 5 + [pytest.approx(23_800, rel=0.001), pytest.approx(2380, rel=0.05)]


def test_a_second_run_adds_only_what_is_missing(tmp_path, monkeypatch, capsys):
    short = {label: dataclasses.replace(figure6.AGENTS[label], iterations=3) for label in ("STEW", "CBMPI, N = 13")}
    monkeypatch.setattr(figure6, "AGENTS", short)
    curves = []
    for replications in (1, 2):
        figure6.reproduce(out=tmp_path, replications=replications, jobs=1)
        curves.append(pd.read_csv(tmp_path / "authors" / "stew" / "curve.csv"))
    assert curves[1].replication.tolist() == [0, 1]
    assert curves[1].seconds[0] == curves[0].seconds[0]
    assert set(curves[1].rules) == {"10x10, bag, after_clear"}
    assert "10x10, uniform, before_clear" in capsys.readouterr().out
    assert (tmp_path / "figure6.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(ValueError, match="seed"):
        figure6.reproduce(out=tmp_path, seed=1)
