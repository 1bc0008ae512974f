"""joblib's back end on a Dask cluster, with every failure turned into a prompt error."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import joblib
from distributed import Client
from threadpoolctl import threadpool_limits

CONNECT_SECONDS = 3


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
        with joblib.parallel_config("dask", client=client):
            yield


def _use_one_thread(variables: Sequence[str]) -> None:
    os.environ.update(dict.fromkeys(variables, "1"))
    threadpool_limits(1)
