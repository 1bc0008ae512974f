"""joblib's back end on a Dask cluster, with every failure turned into a prompt error."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

import joblib
from distributed import Client
from joblib._dask import DaskDistributedBackend
from threadpoolctl import threadpool_limits

CONNECT_SECONDS = 3


class _Backend(DaskDistributedBackend):
    """joblib waits for ever on a task that Dask itself fails, such as one that kills each worker it is given to."""

    def submit(self, func: Any, callback: Callable[[Any], None]) -> Future[Any]:
        def report_failure(future: Future[Any]) -> None:
            if future.exception() is not None:
                callback(future.exception())

        future = super().submit(func, callback)
        future.add_done_callback(report_failure)
        return future

    def retrieve_result_callback(self, out: Any) -> Any:
        if isinstance(out, BaseException):
            raise OSError(f"the Dask cluster failed: {type(out).__name__}: {out}") from out
        return super().retrieve_result_callback(out)


@contextmanager
def dask_backend(address: str, thread_variables: Sequence[str]) -> Iterator[None]:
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
        client.run(_use_one_thread, thread_variables)
        with joblib.parallel_config(_Backend(client=client)):
            yield


def _use_one_thread(variables: Sequence[str]) -> None:
    os.environ.update(dict.fromkeys(variables, "1"))
    threadpool_limits(1)
