"""Runs a study's repetitions, and sums up the errors that they return."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy  # which loads `stats` on first use

from regression.errors import Refusal
from regression.methods import BAYESIAN, UNDIRECTED_BAYESIAN, ComparedMethod
from regression.replications.folder import Method, ResultsFolder, Settings
from regression.replications.stored import MAX_REPLICATIONS, Replications, Task
from regression.replications.workers import Result, Workers
from regression.seeding import seed_sequence
from regression.solvers.least_squares import Array
from regression.storage import converted
from regression.studies import SIZES

SUMMARY_COLUMNS = ("method", "n", "median", "mean", "std_error", "stew_wins")


@dataclass(frozen=True)
class Study:
    """What a study's folder records, and holds."""

    settings: Settings
    revision: int  # rises whenever the same settings would give other results
    reports: Sequence[str]  # the files that it writes besides the repetitions
    check: Callable[[Result], None]  # refuses a stored result that cannot be one of its own
    upgrade: Callable[[Settings], Settings] = dict  # of the settings that an earlier release stored


@dataclass(frozen=True)
class StudyRun:
    """Where and how a study runs. Running it again in the same folder resumes it, or adds repetitions."""

    out: Path
    repetitions: int
    seed: int = 0
    jobs: int | None = None
    scheduler: str | None = None
    fresh: bool = False

    def __post_init__(self) -> None:
        # Before the folder records the seed, or the corrected command would be refused there.
        seed_sequence(self.seed, "study")
        if not 1 <= self.repetitions <= MAX_REPLICATIONS:
            raise Refusal(f"repetitions must be from 1 to {MAX_REPLICATIONS:,}, not {self.repetitions}")

    @contextmanager
    def results(self, task: Task, study: Study, extra: int = 0) -> Iterator[tuple[list[Result], ResultsFolder]]:
        """The results of the repetitions and of `extra` more, and the folder, held for the caller to write to."""
        workers, settings = Workers(self.jobs, self.scheduler), {**study.settings, "seed": self.seed}
        folder = ResultsFolder(self.out, settings, Method(study.revision), fresh=self.fresh, upgrade=study.upgrade)
        folder.check_free(study.reports)
        replications = Replications(self.repetitions + extra, folder, study.check)
        with folder.held():
            yield replications.run(task, workers, "Repetitions"), folder
        if replications.provenance:
            print(f"{replications.provenance}. To start again, give --fresh.")


def check_curves(stored: Any, methods: Sequence[ComparedMethod], sizes: int) -> None:
    """Refuse anything but an error for each of these methods at each of `sizes` training sizes.

    The results of an earlier release have only the paper's methods.
    """
    curves = converted(stored, dict[str, list[float]])
    names = [method.name for method in methods]
    papers = set(names) - {BAYESIAN.name, UNDIRECTED_BAYESIAN.name}
    if set(curves) not in (set(names), papers) or any(len(curve) != sizes for curve in curves.values()):
        raise Refusal(f"it must hold {sizes} errors for each of {', '.join(names)}")


def by_method(results: Sequence[Mapping[str, Sequence[float]]]) -> dict[str, Array]:
    """Turns [repetition][method][training size] into [method][repetition, training size]."""
    shared = [method for method in results[0] if all(method in result for result in results)]
    return {method: np.array([result[method] for result in results]) for method in shared}


def summary(errors: Mapping[str, Array]) -> Iterator[tuple[Any, ...]]:
    """Rows of `SUMMARY_COLUMNS`. The last is the share of repetitions in which STEW did better, a tie counting half."""
    for method, table in errors.items():
        for n, column, stew in zip(SIZES, table.T, errors["STEW"].T, strict=False):
            std_error = scipy.stats.sem(column) if len(column) > 1 else ""
            wins = np.where(np.isclose(stew, column, rtol=1e-3, atol=0), 0.5, stew < column).mean()
            yield method, n, np.median(column), column.mean(), std_error, wins
