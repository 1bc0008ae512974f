"""Seeded replications, which resume after a kill and spread over cores or a Dask cluster."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from regression.replications.folder import ResultsFolder
from regression.replications.stored import Replications, Task
from regression.replications.workers import Result, Workers


def run_replications(
    task: Task,
    count: int,
    *,
    folder: Path | None,
    settings: Mapping[str, Any],
    jobs: int | None = None,
    scheduler: str | None = None,
    description: str = "Replications",
    fresh: bool = False,
) -> list[Result]:
    """`[task(0), ..., task(count - 1)]`, each as it reads back from JSON.

    `task` is picklable, and its result depends on its index and `settings` alone. Finished replications are kept
    in `folder`, and only the missing ones run, unless `fresh` starts again. `jobs=None` uses all cores;
    `scheduler` is a Dask address.
    """
    workers = Workers(jobs, scheduler)
    kept = None if folder is None else ResultsFolder(folder, settings, fresh=fresh)
    replications = Replications(count, kept)
    with nullcontext() if kept is None else kept.held():
        return replications.run(task, workers, description)


@contextmanager
def results_folder(folder: Path, settings: Mapping[str, Any], *, fresh: bool = False) -> Iterator[Path]:
    """Hold `folder` for results made with `settings`. Re-entrant; any other process is refused meanwhile."""
    with ResultsFolder(folder, settings, fresh=fresh).held() as held:
        yield held.path
