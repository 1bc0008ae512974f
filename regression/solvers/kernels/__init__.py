"""The compiled solvers of the logits, the lasso and fused weights, and the choice of their instruction set."""

import importlib
import os
from contextlib import suppress
from types import ModuleType

from regression.solvers.kernels import _kernel_baseline
from regression.solvers.kernels._kernel_baseline import Likelihood

__all__ = ["Likelihood", "best_kernel", "kernel"]


def best_kernel() -> ModuleType:
    """The AVX2 build, if it was built, this processor runs it, and STEW_KERNEL does not ask for the baseline."""
    if _kernel_baseline.RUNS_AVX2 and os.environ.get("STEW_KERNEL") != "baseline":
        with suppress(ModuleNotFoundError):
            return importlib.import_module("regression.solvers.kernels._kernel_avx2")
    return _kernel_baseline


kernel = best_kernel()
