"""Spreads compiled loops, which release the GIL, over the cores."""

import functools
import math
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tetris_gym.rules import whole_number

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

MAX_JOBS = 1024


def job_count(jobs: int | None) -> int:
    """Check a number of threads. None and -1 stand for every core that this process may use."""
    if jobs is None or (isinstance(jobs, int) and jobs == -1):
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return whole_number("jobs", jobs, 1, MAX_JOBS)


@functools.cache
def _pool() -> "ThreadPoolExecutor":
    from concurrent.futures import ThreadPoolExecutor

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork
    return ThreadPoolExecutor(MAX_JOBS, "tetris")


def run_in_slices(work: Callable[[slice], object], count: int, size: int, jobs: int) -> None:
    """Call `work` on slices of `size` that cover range(count). An error or Ctrl-C ends it after the current slices."""
    starts = iter(range(0, count, size))  # shared by the threads

    def take_slices() -> None:
        try:
            for start in starts:
                work(slice(start, min(start + size, count)))
        finally:
            for _ in starts:  # after an error, leave no slices for the other threads
                pass

    threads = min(jobs, math.ceil(count / size))
    others = [_pool().submit(take_slices) for _ in range(threads - 1)]
    try:
        take_slices()
    finally:
        for other in others:
            if not other.cancel():
                other.result()


def run_on_rows(loop: Callable[..., None], arrays: Sequence[Any], shared: Sequence[Any], size: int, jobs: int) -> None:
    """Call `loop(*arrays, *shared)` on `size` rows of the arrays at a time."""
    if len(arrays[0]) <= size:
        loop(*arrays, *shared)
    else:
        run_in_slices(lambda part: loop(*(array[part] for array in arrays), *shared), len(arrays[0]), size, jobs)
