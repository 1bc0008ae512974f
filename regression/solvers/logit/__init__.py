"""The conditional logit's compiled solver, and the one place in `regression` that picks an instruction set."""

import importlib
import os
from contextlib import suppress
from types import ModuleType

from regression.solvers.logit import _logit_baseline
from regression.solvers.logit._logit_baseline import Likelihood

__all__ = ["Likelihood", "best_kernel", "kernel"]


def best_kernel() -> ModuleType:
    """The AVX2 build, if it was built, this processor runs it, and STEW_KERNEL does not ask for the baseline."""
    if _logit_baseline.RUNS_AVX2 and os.environ.get("STEW_KERNEL") != "baseline":
        with suppress(ModuleNotFoundError):
            return importlib.import_module("regression.solvers.logit._logit_avx2")
    return _logit_baseline


kernel = best_kernel()
