import math

import numpy as np
import pytest
from commands import error, output, summary
from hypothesis import given
from hypothesis import strategies as st

from agents import Policy, estimate, evaluate, load_policy, solve
from agents.scoring.splitting import crew
from agents.scoring.splitting.danger import Danger
from agents.scoring.splitting.ensembles import Yield
from agents.scoring.splitting.resampling import resample
from agents.scoring.splitting.series import ENSEMBLES, Series
from tetris_gym import PIECES, Rules

BCTS, LOW = load_policy("bcts"), Rules(6, 6)


class Flawed(Policy):
    """BCTS, but once in 10,000 pieces it plays an action that O does not have."""

    rules, features = Rules(height=14), BCTS.features

    def actions(self, simulator, states):
        strikes = (states["piece"] == PIECES.index("O")) & (states["generator"] % (10_000 // 7) == 0)
        return np.where(strikes, 33, BCTS.actions(simulator, states))


def figures(result):
    return result.summary() | {"seconds": 0}


@given(st.lists(st.tuples(st.floats(1e-30, 1), st.integers(0, 3)), min_size=1, max_size=12), st.integers(1, 9))
def test_resampling_keeps_each_bins_weight_and_on_average_each_games(games, per_bin):
    weights, bins = (np.array(column) for column in zip(*games, strict=True))
    copies = 2000
    streams = np.random.default_rng(0).integers(1 << 64, size=copies, dtype=np.uint64)
    starts = np.arange(copies + 1) * len(games)
    new_starts, parents, new_weights = resample(
        starts, np.tile(weights, copies), np.tile(bins, copies), streams, 4, per_bin
    )
    assert set(np.diff(new_starts)) == {per_bin * len(set(bins))}
    assert np.array_equal(parents // len(games), np.repeat(np.arange(copies), np.diff(new_starts)))
    first = slice(new_starts[1])
    in_bins = np.bincount(bins, weights, 4)
    np.testing.assert_allclose(np.bincount(bins[parents[first]], new_weights[first], 4), in_bins)
    inherited = np.bincount(parents % len(games), new_weights, len(games)) / copies
    assert (abs(inherited - weights) <= 0.05 * in_bins[bins] / per_bin).all()


@pytest.mark.parametrize("danger", ["height", "none"])
def test_the_interval_covers_the_exact_mean(danger):
    rules = Rules(4, 6)
    truth = solve(BCTS, rules=rules).mean_lines
    results = [estimate(BCTS, rules=rules, danger=danger, seed=seed, jobs=1) for seed in range(40)]
    misses = np.array([(result.mean_lines - truth) / result.std_error for result in results])
    assert np.mean(abs(misses) < 1.96) >= 0.85 and 0.6 < misses.std() < 1.3 and abs(misses.mean()) < 0.6
    assert np.mean([0.5 * truth < result.at_least < truth for result in results]) >= 0.85


@pytest.mark.parametrize("rules", [Rules(7, 7, "bag"), Rules(7, 8, overflow="after_clear")])
def test_splitting_agrees_with_whole_games(rules):
    played, found = evaluate(BCTS, 20_000, rules=rules), estimate(BCTS, rules=rules, danger="height", precision=0.01)
    assert abs(found.mean_lines - played.mean_lines) < 3 * math.hypot(found.std_error, played.std_error)
    assert found.std_error <= 0.01 * found.mean_lines


def test_the_standard_board_has_the_published_score(capsys):
    result = summary(capsys, "estimate", "bcts", "--height", 20, "--precision", 0.1, "--jobs", 1)
    assert result["converged"] and result["mean_lines"] == pytest.approx(31e6, rel=0.3)
    assert result["plain_losses"] == 0 and result["at_least"] == pytest.approx(
        0.4 * result["plain_pieces"] / 3, rel=0.01
    )


def test_a_policy_that_is_slow_to_reach_the_top_is_not_flattered():
    whole_games, error = 59_467, 1_206  # of `evaluate`, with 2,500 games and seed 5
    found = estimate(load_policy("equal-weights"), rules=Rules(height=20), seed=20, jobs=1)
    assert abs(found.mean_lines - whole_games) < 3 * math.hypot(found.std_error, error)


def test_a_network_is_split_by_its_own_risk():
    found = estimate(load_policy("value-v1"), precision=0.15, jobs=1)
    assert "network" in found.method
    assert abs(found.mean_lines - 246_878) < 3 * math.hypot(found.std_error, 11_826)  # of 400 whole games


def test_a_flaw_that_no_measure_sees_is_not_overlooked():
    truth = 1 / (1 / 4_000 + 1 / estimate(BCTS, rules=Flawed.rules, precision=0.1, jobs=1).mean_lines)
    found = estimate(Flawed(), precision=0.2, danger="height", jobs=1)
    assert abs(found.mean_lines - truth) < 3 * found.std_error


def test_a_function_meets_the_same_games_as_a_compiled_policy():
    own = estimate(lambda observations, masks: BCTS(observations, masks), rules=LOW, danger="height", jobs=1)
    assert figures(own) == figures(estimate(BCTS, rules=LOW, danger="height", jobs=1))


def test_the_result_is_the_same_for_any_jobs_even_of_a_policy_with_a_state(monkeypatch):
    def restless():
        rng = np.random.default_rng(0)
        return lambda observations, masks: np.where(masks, rng.random(masks.shape), -1).argmax(1)

    monkeypatch.setattr(crew, "WORTH_WORKERS_SECONDS", 0)
    for make in (lambda: BCTS), restless:
        one, three = (estimate(make(), rules=LOW, danger="height", jobs=jobs) for jobs in (1, 3))
        assert figures(one) == figures(three)
    assert one.mean_lines != estimate(restless(), rules=LOW, danger="height", seed=1, jobs=1).mean_lines


@pytest.mark.parametrize("limit", [1, 100_000, 3_000_000])
def test_without_convergence_there_is_no_figure(capsys, limit):
    tokens = ("estimate", "dt20", "--height", 30, "--max-pieces", limit, "--jobs", 1)
    result = summary(capsys, *tokens)
    assert (result["converged"], result["mean_lines"], result["std_error"]) == (False, None, None)
    assert result["pieces"] <= limit and "Not converged" in output(capsys, *tokens)


def test_a_policy_that_clears_nothing_scores_zero():
    found = estimate(lambda observations, masks: np.zeros(len(masks), int), jobs=1)
    assert (found.converged, found.mean_lines, found.std_error) == (True, 0, 0)


def series_of(losses):
    """With these (stretches, ensembles) losses, and as many lines everywhere."""
    series = Series(LOW, Danger(), 0, 0)
    for row in losses:
        series.add(series.ensembles, Yield(np.ones(ENSEMBLES), row, row, np.ones(ENSEMBLES), 1), 40)
    return series


def test_rates_are_averaged_and_a_few_heavy_ensembles_are_distrusted():
    losses = np.random.default_rng(0).uniform(0, 2e-6, (10, ENSEMBLES))
    assert series_of(losses).verdict() == (pytest.approx(1 / losses[1:].mean()), pytest.approx(0.03, abs=0.01), None)
    losses[5, :2] = 1e-4
    assert "a few ensembles" in series_of(losses).verdict().doubt


def test_a_heavy_tail_of_losses_widens_the_error():
    covered = []
    for seed in range(100):
        losses = np.random.default_rng(seed).pareto(1.4, (20, ENSEMBLES)) + 1  # whose mean is 3.5
        mean, error, _ = series_of(losses).verdict()
        covered.append(abs(mean - 1 / 3.5) < 1.96 * error * mean)
    assert np.mean(covered) >= 0.9


def test_very_rare_losses_need_a_longer_run():
    losses = np.random.default_rng(0).uniform(0, 2e-12, (30, ENSEMBLES))
    assert "longer run" in series_of(losses[:10]).verdict().doubt and not series_of(losses).verdict().doubt


def test_a_rate_that_still_rises_is_distrusted_until_it_has_settled():
    losses = np.random.default_rng(0).uniform(0.9, 1.1, (30, ENSEMBLES)) * np.linspace(0.1, 3, 30).clip(0, 1)[:, None]
    assert series_of(losses[:8]).verdict().doubt
    assert series_of(losses).verdict() == (pytest.approx(1, abs=0.01), pytest.approx(0, abs=0.01), None)


@pytest.mark.parametrize(
    ("tokens", "cause"),
    [
        (["bcts", "--precision", 0], "precision"),
        (["bcts", "--precision", 5], "precision"),
        (["bcts", "--max-pieces", 0], "max_pieces"),
        (["bcts", "--danger", "dt10"], "danger"),
        (["bcts", "--danger", "value-10x20"], "10x20"),
        (["bcts", "--seed", -1], "seed"),
        (["value", "--height", 20], "10x10"),
    ],
)
def test_the_command_refuses_in_one_line(capsys, tokens, cause):
    assert cause in error(capsys, "estimate", *tokens)
