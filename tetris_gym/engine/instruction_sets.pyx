"""Picks the instruction set for every module that is built once for each, as `name_baseline`, `name_avx2` and so on.

`KERNELS` lists the sets that this processor runs and the engine was built for, worst first. `KERNEL` is the one in
use: the best, unless the environment variable STEW_KERNEL names another.
"""

import functools
import importlib
import importlib.util
import os

from tetris_gym.errors import Refusal


cdef extern from *:
    bint STEW_RUNS_AVX2, STEW_RUNS_AVX512  # setup.py makes these from the flags that it builds with

ENGINE_KERNEL = "tetris_gym.engine.kernels.kernel"
_RUNS = {"baseline": True, "avx2": STEW_RUNS_AVX2, "avx512": STEW_RUNS_AVX512}
_RUNNABLE = [name for name, runs in _RUNS.items() if runs]


@functools.cache
def best_built(stem, limit):
    """The best instruction set, up to `limit`, for which the module `stem` was built."""
    if limit not in _RUNNABLE:
        raise Refusal(f"STEW_KERNEL must be one that this processor runs, {', '.join(_RUNNABLE)}; not {limit!r}")
    for name in reversed(_RUNNABLE[1:_RUNNABLE.index(limit) + 1]):
        if importlib.util.find_spec(f"{stem}_{name}") is not None:
            return name
    return "baseline"


def load(stem, limit=None):
    """Import the best build of the module `stem`, up to `limit` or else up to `KERNEL`."""
    return importlib.import_module(f"{stem}_{best_built(stem, limit or KERNEL)}")


KERNELS = tuple(name for name in _RUNNABLE if best_built(ENGINE_KERNEL, name) == name)
KERNEL = os.environ.get("STEW_KERNEL") or KERNELS[len(KERNELS) - 1]
if KERNEL in _RUNNABLE:  # any other name is refused on first use, where a command can show that as one line
    KERNEL = best_built(ENGINE_KERNEL, KERNEL)
