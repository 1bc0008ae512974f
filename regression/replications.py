"""Seeded replications on joblib, which resume after a kill and spread over cores or a Dask cluster."""

import json
import os
import platform
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from regression.errors import Refusal
from regression.storage import read_json, to_json, write_json
from regression.terminal import progress, require

Task = Callable[[int], dict[str, Any]]
Finished = Generator[tuple[int, str], None, None]

SETTINGS_FORMAT = "stew-settings"
REPLICATION_FORMAT = "stew-replication"
MAX_REPLICATIONS = 1_000_000
MAX_JOBS = 1024
# A replication that kills its worker every time, by running out of memory say, must not be tried for ever.
FRUITLESS_ATTEMPTS = 3
RESULT_SUFFIXES = {".json", ".csv", ".png", ".md", ".npz", ".npy", ".zip"}
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def run_replications(
    task: Task,
    count: int,
    *,
    folder: Path | None,
    settings: Mapping[str, Any],
    jobs: int | None = None,
    scheduler: str | None = None,
    description: str = "Replications",
) -> list[dict[str, Any]]:
    """`[task(0), ..., task(count - 1)]`, each as it reads back from JSON.

    `task` is picklable, and its result depends on its index and `settings` alone. Finished replications are kept
    in `folder`, and only the missing ones run. `jobs=None` uses all cores; `scheduler` is a Dask address.
    """
    if not 1 <= count <= MAX_REPLICATIONS:
        raise Refusal(f"the number of replications must be from 1 to {MAX_REPLICATIONS:,}, not {count}")
    if jobs is not None and not 1 <= jobs <= MAX_JOBS:
        raise Refusal(f"jobs must be from 1 to {MAX_JOBS}, not {jobs}")
    results: dict[int, dict[str, Any]] = {}
    with nullcontext() if folder is None else results_folder(folder, settings):
        files = [] if folder is None else [Path(folder, "replications", f"{i:04d}.json") for i in range(count)]
        results.update((index, _read_result(file, index)) for index, file in enumerate(files) if file.exists())
        missing = [index for index in range(count) if index not in results]
        if missing:
            finished = _run_locally(task, missing, jobs) if scheduler is None else _run_on(scheduler, task, missing)
            with progress(description, count) as advance, closing(finished):
                advance(len(results))
                for index, text in finished:
                    results[index] = json.loads(text)
                    if files:
                        write_json(files[index], REPLICATION_FORMAT, {"index": index, "result": results[index]})
                    advance()
    return [results[index] for index in range(count)]


@contextmanager
def results_folder(folder: Path, settings: Mapping[str, Any]) -> Iterator[Path]:
    """Hold `folder` for results made with `settings`. Re-entrant; any other process is refused meanwhile."""
    from filelock import FileLock, Timeout

    folder, wanted = Path(folder), json.loads(to_json(dict(settings)))
    _check_folder(folder, wanted)  # before the lock file is made, so that a refused folder stays untouched
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder.resolve() / ".lock", timeout=0, is_singleton=True).acquire()
    except Timeout:
        raise OSError(f"another command is writing to {folder}: wait for it, or choose another folder") from None
    with held:
        if fresh := not _check_folder(folder, wanted):
            write_json(folder / "settings.json", SETTINGS_FORMAT, {"settings": wanted, "versions": _versions()})
        before = set(folder.iterdir())
        try:
            yield folder
        except BaseException:
            if fresh and set(folder.iterdir()) == before:  # nothing to protect, so corrected settings are welcome
                (folder / "settings.json").unlink()
            raise


def _check_folder(folder: Path, wanted: dict[str, Any]) -> bool:
    """Whether `folder` is already ours. Raises if writing there could lose or mix results."""
    if not folder.exists():
        return False
    if not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file, not a folder for results")
    if not (folder / "settings.json").exists():
        for entry in sorted(folder.iterdir()):
            if entry.suffix in RESULT_SUFFIXES or entry.name == "replications":
                raise Refusal(f"{folder} holds other files, such as {entry.name}: choose a new or empty folder")
        return False
    stored = read_json(folder / "settings.json", SETTINGS_FORMAT).get("settings")
    if not isinstance(stored, dict):
        raise Refusal(f"{folder / 'settings.json'} is damaged: it has no settings")
    if differences := list(_differences(stored, wanted)):
        raise Refusal(f"{folder} was made with other settings ({'; '.join(differences)}): choose another folder")
    return True


def _differences(stored: dict[str, Any], wanted: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for name in wanted | stored:
        old, new = stored.get(name), wanted.get(name)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _differences(old, new, f"{prefix}{name}.")
        elif old != new and to_json(old) != to_json(new):  # as text, NaN equals NaN
            yield f"{prefix}{name} was {to_json(old):.60}, now {to_json(new):.60}"


def _versions() -> dict[str, str]:
    from importlib import metadata

    names = ("stew-tetris", "numpy", "scipy", "scikit-learn", "gymnasium", "cmaes", "torch", "stable-baselines3")
    installed = {name: found.version for name in names for found in metadata.distributions(name=name)}
    return {"python": platform.python_version(), **installed}


def _read_result(file: Path, index: int) -> dict[str, Any]:
    stored = read_json(file, REPLICATION_FORMAT)
    if stored.get("index") != index or not isinstance(stored.get("result"), dict):
        raise Refusal(f"{file} does not hold the result of replication {index}: delete it to run that one again")
    return stored["result"]


def _replicate(task: Task, index: int) -> tuple[int, str]:
    return index, to_json(task(index))


@contextmanager
def _one_thread() -> Iterator[None]:
    """Sums split over threads round differently, so every replication gets one thread wherever it runs."""
    from threadpoolctl import threadpool_limits

    # The variables reach the libraries that the task has yet to load.
    before = {name: os.environ[name] for name in THREAD_VARIABLES if name in os.environ}
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    try:
        with threadpool_limits(1):
            yield
    finally:
        for name in THREAD_VARIABLES:
            os.environ.pop(name, None)
        os.environ.update(before)


def _serve(parent: int) -> None:
    """Start a local worker. Ctrl-C is the parent's to handle, and the worker ends when the parent does."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _run_locally(task: Task, missing: list[int], jobs: int | None) -> Finished:
    if jobs != 1 and len(missing) > 1:
        import joblib

        jobs = min(jobs or joblib.cpu_count(), len(missing))
    if jobs == 1 or len(missing) == 1:
        with _one_thread():
            yield from (_replicate(task, index) for index in missing)
        return

    from concurrent.futures.process import BrokenProcessPool

    left, fruitless = set(missing), 0
    with joblib.parallel_config("loky", inner_max_num_threads=1, initializer=_serve, initargs=(os.getpid(),)):
        while left:
            try:
                with closing(_dispatch(task, sorted(left), jobs)) as finished:
                    for index, text in finished:
                        left.remove(index)
                        fruitless = 0
                        yield index, text
            except BrokenProcessPool as error:
                fruitless += 1
                if fruitless == FRUITLESS_ATTEMPTS:
                    raise OSError("the workers keep dying, perhaps for lack of memory: try fewer jobs") from error


def _run_on(scheduler: str, task: Task, missing: list[int]) -> Finished:
    require("distributed", "dask")
    from regression.cluster import dask_backend

    with dask_backend(scheduler):
        yield from _dispatch(partial(_on_one_thread, task), missing, -1)


def _on_one_thread(task: Task, index: int) -> dict[str, Any]:
    """Tasks may share a Dask worker, so unlike `_one_thread` this never lifts the limit."""
    from threadpoolctl import threadpool_limits

    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    threadpool_limits(1)
    return task(index)


def _dispatch(task: Task, indices: list[int], jobs: int | None) -> Finished:
    import warnings

    from joblib import Parallel, delayed

    # As an argument, a large task would be scattered to one Dask worker, and lost with it.
    call = delayed(partial(_replicate, task))
    parallel = Parallel(jobs, return_as="generator_unordered", batch_size=1, max_nbytes=None)
    with warnings.catch_warnings(), parallel:
        warnings.filterwarnings("ignore", r"\d+ tasks ", UserWarning)  # joblib's remark on being stopped early
        with _interrupt_held_back():
            finished = parallel(map(call, indices))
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
