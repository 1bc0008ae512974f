import numpy as np
import pytest
from commands import error, output
from PIL import Image

from agents import evaluate, load_policy
from agents.reports import replay
from agents.scoring.referee import Referee
from tetris_gym import Rules


@pytest.mark.parametrize("others", [{}, {"overflow": "after_clear"}, {"preview": 2, "hold": True, "scoring": "nes"}])
@pytest.mark.parametrize("seed", range(4))
def test_the_scenes_are_the_game_that_evaluate_plays(seed, others):
    policy, rules = load_policy("bcts"), Rules(6, 4 if "hold" in others else 5, **others)
    *_, last = replay.scenes(policy, rules, seed, None)
    simulator = policy.simulator(rules)
    end, _ = simulator.play(Referee(policy, rules, 1).deal(1, seed).states, policy.weights)
    assert last.lost and last.lines == evaluate(policy, 1, seed, rules=rules).lines[0]
    assert np.array_equal(last.view.board > 0, simulator.boards(end)[0])


@pytest.mark.parametrize("terminal", [False, True])
def test_watch_in_a_pipe_and_in_a_terminal(capsys, monkeypatch, terminal):
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(terminal)))
    monkeypatch.setenv("TERM", "xterm")
    shown = output(capsys, "watch", "bcts", "--max-pieces", 20, "--fps", 1000)
    assert ("██" if terminal else "##") in shown and "Stopped after" in shown


def test_a_clip_of_an_endless_game_is_short(capsys, tmp_path):
    output(capsys, "watch", "dt20", "--width", 8, "--height", 30, "--gif", tmp_path / "game.gif")
    with Image.open(tmp_path / "game.gif") as clip:
        assert 100 < clip.n_frames <= 201 and clip.info["duration"] == 200
    assert "500" in error(capsys, "watch", "bcts", "--gif", tmp_path / "long.gif", "--max-pieces", 10**6)
    assert ".gif" in error(capsys, "watch", "bcts", "--gif", tmp_path / "policy.json")
