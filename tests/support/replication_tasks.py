"""Tasks that worker processes can import. As a script, a command that runs them."""

import os
import signal
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

from regression.seeding import seed_sequence


def draw(index):
    X = np.random.default_rng(seed_sequence(0, "test", index)).normal(size=(300, 40))
    return {"index": index, "sums": (X.T @ X)[0, :2], "threads": max(pool["num_threads"] for pool in threadpool_info())}


def draw_or_die_once(marker, index):
    if index == 3 and not marker.exists():
        marker.touch()
        die(index)
    return draw(index)


def draw_globally(index):
    """As Stable-Baselines3 does."""
    np.random.seed(index)  # noqa: NPY002
    time.sleep(0.1)
    return {"draw": np.random.random()}  # noqa: NPY002


def die(index):
    os.kill(os.getpid(), signal.SIGKILL)


def refuse(index):
    raise ValueError("no such board")


def draw_or_stall(notes, index):
    if index >= 2:
        (notes / str(os.getpid())).touch()
        time.sleep(120)
    return draw(index)


if __name__ == "__main__":
    from cyclopts import App

    from regression.replications import run_replications
    from regression.terminal import run_command

    def command(folder: Path, notes: Path, scheduler: str | None = None):
        run_replications(partial(draw_or_stall, notes), 5, folder=folder, settings={}, jobs=2, scheduler=scheduler)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    sys.exit(run_command(App(default_command=command)))
