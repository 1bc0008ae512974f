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
    """Run a task many times over cores or a cluster, and keep the results so that a killed run can resume.

    Args:
        task: A picklable function from a replication's index to a dictionary that JSON can hold. Its result must
            depend on the index and `settings` alone.
        count: The number of replications.
        folder: Where finished replications are kept, so that only the missing ones run. None stores nothing.
        settings: All that the results depend on. A folder that was made with others is refused.
        jobs: Cores; None means all.
        scheduler: The address of a Dask scheduler to run on.
        description: The label of the progress bar.
        fresh: Remove the results in `folder` and start again.

    Returns:
        `[task(0), ..., task(count - 1)]`, each as it reads back from JSON.
    """
    workers = Workers(jobs, scheduler)
    kept = None if folder is None else ResultsFolder(folder, settings, fresh=fresh)
    replications = Replications(count, kept)
    with nullcontext() if kept is None else kept.held():
        return replications.run(task, workers, description)


@contextmanager
def results_folder(folder: Path, settings: Mapping[str, Any], *, fresh: bool = False) -> Iterator[Path]:
    """Hold a folder of results in a `with` block. It is re-entrant, and any other process is refused meanwhile.

    Args:
        folder: The folder.
        settings: All that its results depend on.
        fresh: Remove the results that it holds.

    Yields:
        The folder's path.
    """
    with ResultsFolder(folder, settings, fresh=fresh).held() as held:
        yield held.path
