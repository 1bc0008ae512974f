import sys

from regression.solvers.logit import _logit_baseline, best_kernel


def test_the_best_kernel_that_runs_is_picked_unless_the_baseline_is_asked_for(monkeypatch):
    monkeypatch.delenv("STEW_KERNEL", raising=False)
    assert best_kernel().__name__.endswith("avx2" if _logit_baseline.RUNS_AVX2 else "baseline")
    monkeypatch.setenv("STEW_KERNEL", "baseline")
    assert best_kernel() is _logit_baseline


def test_the_baseline_stands_in_for_a_kernel_that_was_not_built(monkeypatch):
    monkeypatch.setitem(sys.modules, "regression.solvers.logit._logit_avx2", None)
    assert best_kernel() is _logit_baseline
