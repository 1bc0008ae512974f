import sys

from regression_cases import random_problem

from regression.solvers import lasso
from regression.solvers.kernels import _kernel_baseline, best_kernel
from regression.solvers.least_squares import StackedProblems


def test_the_best_kernel_that_runs_is_picked_unless_the_baseline_is_asked_for(monkeypatch):
    monkeypatch.delenv("STEW_KERNEL", raising=False)
    assert best_kernel().__name__.endswith("avx2" if _kernel_baseline.RUNS_AVX2 else "baseline")
    monkeypatch.setenv("STEW_KERNEL", "baseline")
    assert best_kernel() is _kernel_baseline


def test_every_kernel_gives_the_same_lasso(monkeypatch):
    problems = StackedProblems.of_rows(*random_problem(30, 21), True, True)
    usual = lasso.lasso_paths(problems, None, [lasso.LASSO])[1]
    monkeypatch.setattr(lasso, "kernel", _kernel_baseline)
    assert lasso.lasso_paths(problems, None, [lasso.LASSO])[1].tobytes() == usual.tobytes()


def test_the_baseline_stands_in_for_a_kernel_that_was_not_built(monkeypatch):
    monkeypatch.setitem(sys.modules, "regression.solvers.kernels._kernel_avx2", None)
    assert best_kernel() is _kernel_baseline
