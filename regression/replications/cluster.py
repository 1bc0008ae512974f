"""Runs jobs on a Dask cluster, with every failure of the cluster turned into a prompt error."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError
from itertools import islice
from typing import Any, TypeVar

import cloudpickle
from distributed import Client, Future, KilledWorker, as_completed

from regression.terminal import release

T = TypeVar("T")

CONNECT_SECONDS = 3
LEAST_QUEUED = 256  # so that workers which join later find work waiting


def run_on_cluster(address: str, jobs: Iterable[Callable[[], T]]) -> Generator[T, None, None]:
    """The results of the jobs, in the order in which they finish."""
    wanted = release()

    def run(pickled: bytes) -> Any:
        """Dask sends an inner function whole, so a worker that lacks our package can still say what is wrong."""
        import pickle
        from importlib import metadata

        try:
            if (found := metadata.version("stew-tetris")) != wanted:
                raise ImportError(f"it has stew-tetris {found}")
            job = pickle.loads(pickled)
        except ImportError as error:
            remedy = f"install stew-tetris {wanted}, and any module of your own, on every worker"
            raise OSError(f"a Dask worker cannot load the work ({error}): {remedy}") from None
        return job()

    with _connect(address) as client:
        unsent = (client.submit(run, cloudpickle.dumps(job), pure=False) for job in jobs)
        queued = as_completed(islice(unsent, max(2 * sum(client.nthreads().values()), LEAST_QUEUED)), loop=client.loop)
        for future in queued:
            yield _result(future)
            queued.update(islice(unsent, 1))


def _connect(address: str) -> Client:
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OSError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    try:
        client.wait_for_workers(1, timeout=CONNECT_SECONDS)
    except TimeoutError:
        client.close()
        raise OSError(f"the Dask scheduler has no workers: start some with `dask worker {address}`") from None
    return client


def _result(future: Future) -> Any:
    try:
        return future.result()
    except KilledWorker as error:
        raise OSError(f"the Dask cluster failed: KilledWorker: {error}") from error
    except CancelledError as error:
        raise OSError(f"the Dask cluster failed, or its scheduler is gone: {error}") from error
