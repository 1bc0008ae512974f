"""Where jobs run: in this process, in local workers, or on a Dask cluster."""

import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from regression.errors import Refusal
from regression.replications.parcels import Parcel, users_modules
from regression.terminal import require

Result = dict[str, Any]
Job = Callable[[], Any]
Finished = Generator[tuple[int, Any], None, None]

MAX_JOBS = 1024
# A job that kills its worker every time, by running out of memory say, must not be tried for ever.
FRUITLESS_ATTEMPTS = 3
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")

_one_job_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Workers:
    """`jobs` local processes, by default one for each core, or the workers of the Dask scheduler at an address."""

    jobs: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None and not 1 <= self.jobs <= MAX_JOBS:
            raise Refusal(f"jobs must be from 1 to {MAX_JOBS}, not {self.jobs}")

    def run(self, jobs: Mapping[int, Job]) -> Finished:
        """Each job's index and its result, in the order in which they finish."""
        if self.scheduler is None:
            return _run_locally(jobs, self.jobs)
        require("distributed", "dask")
        from regression.replications.cluster import run_on_cluster

        parcels = _packed(jobs)
        return run_on_cluster(self.scheduler, [partial(_alone_in_the_process, *job) for job in parcels.items()])


def _packed(jobs: Mapping[int, Job]) -> dict[int, Job]:
    modules = users_modules()
    return {index: Parcel(job, modules) for index, job in jobs.items()}


def _numbered(index: int, job: Job) -> tuple[int, Any]:
    return index, job()


def _alone_in_the_process(index: int, job: Job) -> tuple[int, Any]:
    """A Dask worker may have several threads, but global generators, thread limits and CPU time are its process's."""
    with _one_job_at_a_time, _one_thread():
        return _numbered(index, job)


@contextmanager
def _one_thread() -> Iterator[None]:
    """Sums split over threads round differently, so every job gets one thread wherever it runs."""
    from threadpoolctl import threadpool_limits

    # The variables reach the libraries that the job has yet to load.
    before = {name: os.environ[name] for name in THREAD_VARIABLES if name in os.environ}
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    try:
        with threadpool_limits(1):
            yield
    finally:
        for name in THREAD_VARIABLES:
            os.environ.pop(name, None)
        os.environ.update(before)


def _run_locally(jobs: Mapping[int, Job], processes: int | None) -> Finished:
    if processes != 1 and len(jobs) > 1:
        import joblib

        processes = min(processes or joblib.cpu_count(), len(jobs))
    if processes == 1 or len(jobs) == 1:
        with _one_thread():
            yield from (_numbered(index, job) for index, job in jobs.items())
        return

    from concurrent.futures.process import BrokenProcessPool

    left, fruitless = _packed(jobs), 0
    with joblib.parallel_config("loky", inner_max_num_threads=1, initializer=_serve, initargs=(os.getpid(),)):
        while left:
            try:
                with closing(_dispatch(dict(left), processes)) as finished:
                    for index, result in finished:
                        del left[index]
                        fruitless = 0
                        yield index, result
            except BrokenProcessPool as error:
                fruitless += 1
                if fruitless == FRUITLESS_ATTEMPTS:
                    raise OSError("the workers keep dying, perhaps for lack of memory: try fewer jobs") from error


def _serve(parent: int) -> None:
    """Start a local worker. Ctrl-C is the parent's to handle, and the worker ends when the parent does."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _dispatch(jobs: Mapping[int, Job], processes: int | None) -> Finished:
    import warnings

    from joblib import Parallel, delayed

    parallel = Parallel(processes, return_as="generator_unordered", batch_size=1, max_nbytes=None)
    with warnings.catch_warnings(), parallel:
        warnings.filterwarnings("ignore", r"\d+ tasks ", UserWarning)  # joblib's remark on being stopped early
        with _interrupt_held_back():
            finished = parallel(delayed(_numbered)(index, job) for index, job in jobs.items())
        yield from finished


@contextmanager
def _interrupt_held_back() -> Iterator[None]:
    """Workers started within inherit a block on Ctrl-C, and so print no traceback if it comes while they load."""
    from multiprocessing import resource_tracker

    resource_tracker.ensure_running()  # its first start would lift the block
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
