"""joblib's back end on a Dask cluster, with every failure turned into a prompt error."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from typing import Any

import joblib
from distributed import Client
from joblib._dask import DaskDistributedBackend

CONNECT_SECONDS = 3
LEAST_JOBS = 256


class _Backend(DaskDistributedBackend):
    def effective_n_jobs(self, n_jobs: int) -> int:
        # With one thread in the cluster joblib would run the tasks here, and with few it would starve late workers.
        return max(sum(self.client.nthreads().values()), LEAST_JOBS)

    def submit(self, func: Any, callback: Callable[[Any], None]) -> Future[Any]:
        # joblib waits for ever on a task that Dask itself fails, such as one that kills each worker it is given to.
        def report_failure(future: Future[Any]) -> None:
            if (error := future.exception()) is not None:
                callback(OSError(f"the Dask cluster failed: {type(error).__name__}: {error}"))

        future = super().submit(func, callback)
        future.add_done_callback(report_failure)
        return future

    def retrieve_result_callback(self, out: Any) -> Any:
        if isinstance(out, CancelledError):
            raise OSError(f"the Dask cluster failed, or its scheduler is gone: {out}") from out
        return super().retrieve_result_callback(out)


@contextmanager
def dask_backend(address: str) -> Iterator[None]:
    """Send the `joblib.Parallel` calls within to the scheduler at `address`."""
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OSError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        except TimeoutError:
            raise OSError(f"the Dask scheduler has no workers: start some with `dask worker {address}`") from None
        with joblib.parallel_config(_Backend(client=client)):
            yield
