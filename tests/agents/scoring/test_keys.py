"""Scoring by key presses."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from commands import error, output, summary

from agents import KeyPolicy, Learner, compare, estimate, evaluate, load_policy, train
from agents.scoring.keys import key_seeds
from tetris_gym.keys import DEFAULT_RULES, Bridge, KeyRules

BCTS = load_policy("bcts")


def by_checksum(observations):
    """Keys that look random, but depend on the observation alone."""
    return (observations.astype(np.int64) @ np.arange(observations.shape[-1]) ** 2) % 11 % 8


def test_a_function_scores_what_it_earns_in_the_environment(monkeypatch):
    monkeypatch.setattr("agents.scoring.keys._AT_ONCE", 4)
    keys = KeyRules(gravity=2, garbage=3)
    for function in (by_checksum, Bridge(BCTS, key_rules=keys)):
        result = evaluate(function, 6, 3, keys=keys, max_steps=150, replication=1)
        env = gym.make("tetris_gym:StewTetrisKeys-v0", gravity=2, garbage=3)
        for game, seed in enumerate(key_seeds(6, 3, 1).tolist()):
            (observation, info), points, steps, lost = env.reset(seed=seed), 0, 0, False
            while not lost and steps < 150:
                observation, reward, lost, _, info = env.step(function(observation[None])[0])
                points, steps = points + reward, steps + 1
            found = result.lines[game], result.points[game], result.steps[game], result.capped[game]
            assert found == (info["lines"], points, steps, not lost)
    assert result.mean_lines > 0 and "lower bound" in str(result) and "by keys" in str(result)
    assert result.summary()["lines_per_lost_game_interval"] is None
    assert np.array_equal(evaluate(BCTS, 6, 3, keys=keys, max_steps=150, replication=1).points, result.points)


def test_a_key_function_joins_a_comparison(tmp_path):
    class Presses(Learner):
        observation = "image"

        def learn(self, run):
            assert (run.rules, run.keys) == (DEFAULT_RULES, KeyRules())
            yield (lambda images: np.full(len(images), 6 * (images.ndim == 4))), 1

    options = {"keys": True, "max_steps": 200, "games": 4, "replications": 2, "jobs": 1}
    result = compare({"drops": Presses(), "checksum": by_checksum, "bcts": BCTS}, tmp_path, **options)
    scores = [evaluate(BCTS, 4, keys=True, max_steps=200, replication=index).mean_points for index in range(2)]
    drops, _, bcts = result.standings
    assert bcts.mean_points == pytest.approx(np.mean(scores)) and (bcts.capped_games, drops.capped_games) == (8, 0)
    assert "by keys" in result.to_latex() and result.summary()["keys"]["gravity"] == 4

    longer = compare({"bcts": BCTS, "drops": tmp_path / "drops"}, tmp_path, **options | {"max_steps": 400})
    assert longer.reused == 2 and longer.standings[0].mean_lines > 1.5 * bcts.mean_lines
    with pytest.raises(ValueError, match="other rules"):
        compare({"drops": tmp_path / "drops"}, rules=DEFAULT_RULES)
    with pytest.raises(ValueError, match="other settings"):
        train(Presses(), tmp_path / "drops", **options | {"keys": KeyRules(gravity=1)})


def test_the_commands(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("presser.py").write_text("def drop(observations):\n    return [6] * len(observations)\n")
    tokens = ("--keys", "--gravity", 0, "--games", 3, "--max-steps", 50)
    found = summary(capsys, "evaluate", "presser.py:drop", *tokens)
    assert (
        0 <= found["steps"] - found["pieces"] <= 3 and found["keys"]["gravity"] == 0 and found["rules"]["height"] == 20
    )
    agents = ("m-learning:iterations=1", "presser.py:drop", "bcts")
    assert "by keys, gravity=0" in output(capsys, "compare", *agents, *tokens, "--replications", 1, "--out", "out")
    assert "give --keys too" in error(capsys, "evaluate", "bcts", "--gravity", 1)
    assert "give --keys" in error(capsys, "evaluate", "bcts", "--max-steps", 9)
    assert "cannot be estimated" in error(capsys, "compare", "bcts", "--keys", "--score", "estimate", "--out", "new")


def test_what_does_not_fit_is_refused():
    for call in (estimate, lambda policy: compare({"mine": policy})):
        with pytest.raises(ValueError, match="by_checksum presses keys"):
            call(KeyPolicy(by_checksum))
    with pytest.raises(ValueError, match="other rules"):
        evaluate(Bridge(BCTS), keys=KeyRules(gravity=1))
    with pytest.raises(ValueError, match="from 0 to 7"):
        evaluate(lambda observations: np.full(len(observations), 8), keys=True)
