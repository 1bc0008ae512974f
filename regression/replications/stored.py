"""The replications of a run: those that its folder holds, and the running of the rest."""

import json
import sys
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from typing import Any

from regression.errors import Refusal
from regression.progress import progress
from regression.replications.folder import START_AGAIN, ResultsFolder
from regression.replications.workers import Job, Result, Workers
from regression.storage import MAX_REPLICATION_BYTES, blaming, read_json, to_json, write_json
from regression.terminal import printable, release

Task = Callable[[int], Result]

REPLICATION_FORMAT, REPLICATION_VERSION = "stew-replication", 2
MAX_REPLICATIONS = 1_000_000


class Replications:
    """Results 0 to `count - 1`. Making one reads and checks those that are stored, and writes nothing.

    Args:
        folder: Where results are kept, if anywhere. It must be held while results are computed.
        check: Raises `Refusal` if a stored result cannot be one of this run's.
    """

    def __init__(
        self, count: int, folder: ResultsFolder | None, check: Callable[[Result], object] = lambda result: None
    ) -> None:
        if not 1 <= count <= MAX_REPLICATIONS:
            raise Refusal(f"the number of replications must be from 1 to {MAX_REPLICATIONS:,}, not {count}")
        self.count, self.folder = count, folder
        self.results: dict[int, Result] = {}
        self._releases: dict[int, str | None] = {}
        if folder is not None:
            for index in range(count):
                if folder.holds(result_name(index)):
                    self._read(folder, index, check)
            folder.check_free(map(result_name, self.missing))
            if self.missing and not folder.same_method:
                raise Refusal(
                    f"{folder.path} holds {len(self.results):,} of the {count:,} results, from an earlier version of"
                    f" the code that may give others, so it cannot be extended: ask for no more, {START_AGAIN}"
                )
        self.reused = len(self.results)

    @property
    def missing(self) -> list[int]:
        return [index for index in range(self.count) if index not in self.results]

    @property
    def provenance(self) -> str | None:
        """What a report of these results must say of where they come from, if anything."""
        if self.folder is not None and not self.folder.same_method:
            return "These results are from an earlier release or version of the code. Today's may give others"
        if earlier := sum(made_by != release() for made_by in self._releases.values()):
            return f"{earlier:,} of the {self.count:,} results are from an earlier release, by the same method"
        return None

    def in_order(self) -> list[Result]:
        return [self.results[index] for index in range(self.count)]

    def run(self, task: Task, workers: Workers, description: str) -> list[Result]:
        """Compute `task(index)` for the missing ones, and give them all."""
        self.say_reused(description)
        self.compute({index: partial(task, index) for index in self.missing}, workers, description)
        return self.in_order()

    def say_reused(self, description: str) -> None:
        if self.folder is not None and self.reused:
            note = f"{description}: reused {self.reused:,} of {self.count:,} from {self.folder.path}"
            print(printable(note), file=sys.stderr)

    def compute(
        self,
        jobs: Mapping[int, Job],
        workers: Workers,
        description: str,
        advice: str = "",
        receive: Callable[[int, Any], Result] = lambda index, result: result,
    ) -> None:
        """Run these jobs, and keep what `receive` makes of each one's result as soon as it is done."""
        if not jobs:
            return
        if self.folder is not None:
            self.folder.claim(map(result_name, jobs))
        with progress(description, len(jobs), advice) as advance, closing(workers.run(jobs)) as finished:
            for index, result in finished:
                self.results[index] = json.loads(to_json(receive(index, result)))  # as it will read back
                if self.folder is not None:
                    self._write(self.folder, index)
                advance()

    def _write(self, folder: ResultsFolder, index: int) -> None:
        origin = {"stamp": folder.record.stamp, "release": self._releases.get(index, release())}
        stored = {"index": index, **origin, "result": self.results[index]}
        file = folder.file(result_name(index))
        write_json(file, REPLICATION_FORMAT, stored, REPLICATION_VERSION, limit=MAX_REPLICATION_BYTES, indent=None)

    def _read(self, folder: ResultsFolder, index: int, check: Callable[[Result], object]) -> None:
        file = folder.path / result_name(index)
        stored: dict[str, Any] = read_json(file, REPLICATION_FORMAT, REPLICATION_VERSION, MAX_REPLICATION_BYTES)
        with blaming(file, "delete it to run that one again"):
            if stored.get("index") != index or not isinstance(stored.get("result"), dict):
                raise Refusal(f"it does not hold the result of replication {index}")
            if stored.get("stamp") != folder.record.stamp:
                raise Refusal("it comes from a run with other settings or code")
            check(stored["result"])
        self.results[index], self._releases[index] = stored["result"], stored.get("release")


def result_name(index: int) -> str:
    return f"replications/{index:04d}.json"
