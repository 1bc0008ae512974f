import math
import re
import signal
import tracemalloc

import numpy as np
import pytest
from commands import error, output, start, summary

from agents import evaluate, load_policy
from agents.policies.mlp import MlpPolicy
from agents.scoring.capped import whole_game_mean
from tetris_gym import Rules

# Mean lines and standard errors of MDPTetris on 10x10, over 1,500 games.
MDPTETRIS = {
    "before_clear": {"bcts": (3895, 97), "dellacherie": (2374, 60), "dt10": (5210, 135), "dt20": (4428, 111)},
    "after_clear": {"bcts": (4239, 111), "dellacherie": (2448, 62), "dt10": (5201, 141), "dt20": (4705, 121)},
}
LOW = Rules(height=6)


@pytest.mark.parametrize("overflow", MDPTETRIS)
@pytest.mark.parametrize("name", MDPTETRIS["before_clear"])
def test_published_policies_score_as_in_mdptetris(name, overflow):
    mean, error = MDPTETRIS[overflow][name]
    result = evaluate(load_policy(name), 500, rules=Rules(overflow=overflow))
    assert abs(result.mean_lines - mean) < 3 * math.hypot(error, result.std_error)


def test_a_game_depends_on_its_seed_and_number_alone():
    policy = load_policy("dt10")
    many = evaluate(policy, 5000, rules=LOW, jobs=3)
    assert np.array_equal(evaluate(policy, 5000, rules=LOW, jobs=1).lines, many.lines)
    assert np.array_equal(evaluate(policy, 7, rules=LOW).lines, many.lines[:7])
    assert many.std_error == pytest.approx(many.lines.std(ddof=1) / 5000**0.5)
    for other in ({"seed": 1}, {"replication": 1}):
        lines = evaluate(policy, 5000, rules=LOW, **other).lines
        assert all(abs(np.corrcoef(np.roll(lines, shift), many.lines)[0, 1]) < 0.06 for shift in (-1, 0, 1))


def test_capped_games_are_counted():
    policy = load_policy("bcts")
    whole, capped = evaluate(policy, 3000, rules=LOW), evaluate(policy, 3000, rules=LOW, max_pieces=100)
    assert whole.capped_games == 0 < capped.capped_games < 3000
    assert np.array_equal(capped.lines[~capped.capped], whole.lines[~capped.capped])
    # 100 pieces bring 400 cells, and fewer than 55 stay on the board.
    assert set(capped.lines[capped.capped]) <= set(range(35, 41))
    assert f"{capped.capped_games:,} were capped" in str(capped)


@pytest.mark.parametrize("cap", [30, 100, 200])
def test_a_short_cap_gives_no_estimate(capsys, cap):
    result = summary(capsys, "evaluate", "bcts", "--games", 2000, "--max-pieces", cap)
    assert result["lines_per_lost_game"] is result["lines_per_lost_game_interval"] is None


@pytest.mark.parametrize(("rules", "cap"), [(LOW, 240), (Rules(height=7), 300), (Rules(6, 7, "bag"), 170)])
def test_the_estimate_from_capped_games_covers_the_mean_of_whole_ones(rules, cap):
    policy = load_policy("bcts")
    truth = evaluate(policy, 10_000, seed=1000, rules=rules).mean_lines
    runs = [evaluate(policy, 200, seed, rules=rules, max_pieces=cap, jobs=1) for seed in range(100)]
    intervals = [run.lines_per_lost_game_interval for run in runs if run.lines_per_lost_game_interval]
    assert len(intervals) > 90 and np.mean([low < truth < high for low, high in intervals]) > 0.88
    assert np.median([high / low for low, high in intervals]) < 1.7


def test_a_rate_of_losing_that_still_rises_gives_no_estimate():
    placed = np.minimum(np.random.default_rng(0).normal(1100, 100, 500).astype(int), 1000)
    assert math.isnan(whole_game_mean(Rules(), placed * 2 // 5, placed, placed == 1000).estimate)


def test_games_lost_to_masked_actions_are_reported():
    careless = evaluate(lambda observations, masks: observations[:, :, 3].argmin(1), 50)
    assert careless.masked_games == 50 and "50 were lost by playing a masked action" in str(careless)
    careful = evaluate(lambda observations, masks: masks.argmax(1), 50)
    assert careful.masked_games == 0 and "masked" not in str(careful)


@pytest.mark.parametrize("mask", [None, True, np.ones(33), np.ones((2, 34))])
def test_a_missing_mask_is_refused(mask):
    for policy in load_policy("bcts"), MlpPolicy([(np.ones((34, 272)), np.ones(34))]):
        with pytest.raises(ValueError, match="needs the mask"):
            policy(np.ones((34, 8)), mask)


def test_memory_does_not_grow_with_the_length_of_a_game():
    peaks = []
    for pieces in (1_000, 1_000_000):
        tracemalloc.start()
        assert evaluate(load_policy("dt20"), 1, rules=Rules(height=30), max_pieces=pieces).pieces == pieces
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 100_000


def test_a_function_is_scored_by_the_same_protocol():
    policy = load_policy("dt10")
    own = evaluate(lambda observations, masks: policy(observations, masks), 40, rules=LOW, features="dt")
    built_in = evaluate(policy, 40, rules=LOW)
    assert (own.lines.tolist(), own.pieces) == (built_in.lines.tolist(), built_in.pieces)


def test_a_function_gets_the_observation_it_asks_for():
    shapes = set()

    def first_safe(observations, masks):
        shapes.add((observations["board"] if isinstance(observations, dict) else observations).shape[1:])
        return masks.argmax(1)

    pieces = {evaluate(first_safe, 9, observation=kind).pieces for kind in ("features", "board", "afterstates")}
    assert len(pieces) == 1 and shapes == {(34, 8), (10, 10), (34, 10, 10)}


@pytest.mark.parametrize(
    ("policy", "cause"),
    [("bcts", "load_policy"), (lambda o, m: 0, "an action for each"), (lambda o, m: np.full(len(m), 34), "0 to 33")],
)
def test_bad_policies(policy, cause):
    with pytest.raises(ValueError, match=cause):
        evaluate(policy, 3)


def test_the_command_reports_the_score_with_its_rules(capsys):
    expected = evaluate(load_policy("bcts"), 30, 4, rules=LOW)
    tokens = ("evaluate", "bcts", "--games", 30, "--seed", 4, "--height", 6)
    assert summary(capsys, *tokens) | {"seconds": 0} == expected.summary() | {"seconds": 0}
    assert "10x6, uniform, before_clear" in output(capsys, *tokens)
    assert summary(capsys, "evaluate", "bcts", "--games", 1, "--max-pieces", 5)["std_error"] is None


@pytest.mark.parametrize(
    ("tokens", "cause"),
    [
        (["nobody"], "dellacherie"),
        (["bcts", "--width", 30], "width"),
        (["bcts", "--games", 0], "games"),
        (["bcts", "--games", 10**12], "games"),
        (["bcts", "--games", "many"], "games"),
        (["bcts", "--games", 2.7], "--games must be a whole number"),
        (["bcts", "--seed", 1.5], "--seed must be a whole number"),
        (["bcts", "--height", "65e-1"], "--height must be a whole number"),
        (["bcts", "--jobs", 0], "jobs"),
        (["bcts", "--seed", -1], "seed"),
        (["bcts", "--max-pieces", 0], "max_pieces"),
        (["bcts", "--randomizer", "tgm"], "randomizer"),
    ],
)
def test_the_command_refuses_in_one_line(capsys, tokens, cause):
    assert cause in error(capsys, "evaluate", *tokens)


def test_ctrl_c_stops_games_that_would_never_end():
    with start("evaluate", "dt20", "--height", 50, "--games", 4, "--jobs", 2) as process:
        try:
            assert re.search(r"pieces, no game lost yet.* left", process.stderr.readline())
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == 130
        finally:
            process.kill()
