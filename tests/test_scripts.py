"""Each script, and each part of the benchmark, runs at a tiny size."""

import dataclasses
import importlib
import re
import runpy
import sys
from functools import partial
from pathlib import Path

import pytest

from agents.reports import figure6

SCRIPTS = Path(__file__).parents[1] / "scripts"
# Each script's arguments, and a pattern that its output must have.
TINY = {
    "afterstate_td.py": ("--out out --iterations 2 --steps 3 --replications 1 --games 2", r"\| Afterstate TD \| \d"),
    "compare.py": ("--replications 1 --games 2", r"cbmpi: [\d,]+ ± [\d,]+ lines"),
    "document_commands.py": ("--out .", r"stew-regression.md"),
    "evaluate.py": ("--games 2", r"dt10: [\d,]+ ± [\d,]+ lines over 2 games"),
    "plot_m_learning.py": ("--out out.png --replications 1 --games 1 --jobs 1", r"\| No penalty \| \d"),
    "reproduce_figure6.py": ("--out out --replications 1 --jobs 1", r"10x10, bag, after_clear"),
    "reproduce_studies.py": ("out DATA --repetitions 1", r"averaged over 12 data sets"),
    "train_keys_sb3.py": ("--steps 4096 --games 4", r"ppo: .* lines .*\nrandom_keys: .* lines"),
    "train_m_learning.py": ("--iterations 3 --replications 1 --games 2", r"efficient, after [\d,]+ calls"),
    "train_sb3.py": ("--steps 2048", r"lines over 100 games"),
    "train_value.py": ("--iterations 1 --boards 16", r"value, after [\d,]+ calls: .* lines over 20 games"),
}
ROWS = {"play": "scalar baseline", "environments": "CartPole", "learners": "scalar baseline, 1,000,000 pieces"}
ROWS |= {"scoring": "scalar baseline, 5,000,000 pieces", "start-up": "import gymnasium", "regression": "Ridge"}
ROWS |= {"keys": "scalar baseline"}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def output(script, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        monkeypatch.setattr(sys, "path", sys.path.copy())
        with pytest.raises(SystemExit) as exit_status:
            runpy.run_path(str(SCRIPTS / script), run_name="__main__")
        assert not exit_status.value.code
        return capsys.readouterr().out

    return output


def test_every_script_is_listed():
    assert {file.name for file in SCRIPTS.glob("*.py")} == {*TINY, "benchmark.py"}


@pytest.mark.filterwarnings("ignore:Cyclopts application invoked without tokens")
@pytest.mark.parametrize("script", TINY)
def test_the_script_runs(script, run, request, monkeypatch):
    arguments, pattern = TINY[script]
    if script in ("afterstate_td.py", "train_keys_sb3.py", "train_sb3.py", "train_value.py"):
        pytest.importorskip("sb3_contrib")
    short = {label: dataclasses.replace(agent, iterations=2) for label, agent in figure6.AGENTS.items()}
    monkeypatch.setattr(figure6, "AGENTS", short)
    tokens = [
        request.getfixturevalue("reference_dir") / "data" / "regression" if token == "DATA" else token
        for token in arguments.split()
    ]
    assert re.search(pattern, run(script, *tokens))


@pytest.mark.filterwarnings("ignore:Cyclopts application invoked without tokens")
@pytest.mark.parametrize("part", ROWS)
def test_each_part_of_the_benchmark_gives_ratios(part, run):
    assert re.search(rf"\| [\d.,]+ \| {ROWS[part]} \|", run("benchmark.py", part, "--turns", 1, "--tiny"))


def test_the_check_of_coverage_runs(capsys, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.syspath_prepend(SCRIPTS.parent)
    coverage = importlib.import_module("benchmarks.coverage")
    monkeypatch.setattr(coverage, "ValueIteration", partial(coverage.ValueIteration, boards=16))
    coverage.main(runs=1, games=10, max_pieces=500_000)
    assert re.search(r"`bcts` \| 5x5.* 1 of 1 .*%", capsys.readouterr().out)
