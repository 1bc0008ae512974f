import importlib
import re
from pathlib import Path

import pytest


@pytest.mark.parametrize("logistic", [False, True])
def test_the_benchmark_of_accuracy_runs(reference_dir, capsys, monkeypatch, logistic):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    benchmark = importlib.import_module("benchmarks.regression_accuracy")
    monkeypatch.setattr(benchmark, "SOURCES", ["airfoil", "lung"])
    benchmark.main(reference_dir / "data" / "regression", repetitions=1, logistic=logistic)
    assert len(re.findall(r"STEW(CV)?`, none( \| \d\.\d{4}){7}", capsys.readouterr().out)) == 3
