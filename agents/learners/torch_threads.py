"""How the learners that use torch keep their results the same on any number of cores."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import threadpool_limits


@contextmanager
def one_thread() -> Iterator[None]:
    """With more threads, sums would round in another order. Matrices this small gain nothing from them."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):  # some builds of torch leave their BLAS its own threads
            yield
    finally:
        torch.set_num_threads(threads)
