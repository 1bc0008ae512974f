"""Runs a study's repetitions, and sums up the errors that they return."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from regression.errors import Refusal
from regression.least_squares import Array
from regression.replications import MAX_REPLICATIONS, Task, results_folder, run_replications
from regression.seeding import seed_sequence
from regression.studies import SIZES

SUMMARY_COLUMNS = ("method", "n", "median", "mean", "std_error", "stew_wins")


@dataclass(frozen=True)
class Run:
    """Where and how a study runs. Running it again in the same folder resumes it, or adds repetitions."""

    out: Path
    repetitions: int
    seed: int = 0
    jobs: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        # Before the folder records the seed, or the corrected command would be refused there.
        seed_sequence(self.seed, "study")
        if not 1 <= self.repetitions <= MAX_REPLICATIONS:
            raise Refusal(f"repetitions must be from 1 to {MAX_REPLICATIONS:,}, not {self.repetitions}")

    @contextmanager
    def results(self, task: Task, settings: Mapping[str, Any], extra: int = 0) -> Iterator[list[dict[str, Any]]]:
        """The results of the repetitions and of `extra` more. The folder is held while the caller writes to it."""
        settings = {**settings, "seed": self.seed}
        with results_folder(self.out, settings):
            yield run_replications(
                task,
                self.repetitions + extra,
                folder=self.out,
                settings=settings,
                jobs=self.jobs,
                scheduler=self.scheduler,
                description="Repetitions",
            )


def by_method(results: Sequence[Mapping[str, Sequence[float]]]) -> dict[str, Array]:
    """Turns [repetition][method][training size] into [method][repetition, training size]."""
    return {method: np.array([result[method] for result in results]) for method in results[0]}


def summary(errors: Mapping[str, Array]) -> Iterator[tuple[Any, ...]]:
    """Rows of `SUMMARY_COLUMNS`. The last is the share of repetitions in which STEW did better, a tie counting half."""
    for method, table in errors.items():
        for n, column, stew in zip(SIZES, table.T, errors["STEW"].T, strict=False):
            std_error = column.std(ddof=1) / np.sqrt(len(column)) if len(column) > 1 else ""
            wins = np.where(np.isclose(stew, column, rtol=1e-3, atol=0), 0.5, stew < column).mean()
            yield method, n, np.median(column), column.mean(), std_error, wins
