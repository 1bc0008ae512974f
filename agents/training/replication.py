"""One replication: run a learner, score it at its checkpoints, and score it again on other games."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from agents.learner import Learner, Run
from agents.policies.base import Policy
from agents.policies.files import decode_policy, encode_policy
from agents.scoring.statistics import format_score
from agents.training import snapshots
from agents.training.scores import Terms
from agents.training.snapshots import Elapsed, StoredPoint
from regression.errors import Refusal
from regression.progress import Advance, progress
from regression.storage import to_json

SNAPSHOT_SECONDS = 20.0


class StoredReplication(TypedDict):
    curve: list[StoredPoint]
    policy: dict[str, Any]  # the final one
    lines: list[int]  # of its scoring games; none for an estimate
    std_error: NotRequired[float]  # of those games, or of the estimate
    whole_game_mean: NotRequired[tuple[float, float, float]]  # their `Interval`
    figures: dict[str, float]
    tables: dict[str, list[list[Any]]]


@dataclass(frozen=True)
class Replicate:
    """The work of one replication, to be sent to wherever it runs."""

    learner: Learner
    terms: Terms
    index: int
    jobs: int
    shows_progress: bool
    snapshot: Path | None = None
    stamp: str | None = None  # of the folder, by which a snapshot is known to be this run's

    def learn(self) -> dict[str, Any]:
        run = Run(self.terms.rules, self.terms.seed, self.index, self.jobs)
        self.learner.check(run.rules)  # so that a fresh worker's imports are not timed as training
        elapsed = Elapsed()
        if self.snapshot and self.snapshot.exists():
            run.resumed, elapsed = snapshots.load(self.snapshot, self.stamp, self.index)
        last, checkpoints = self.learner.iterations, set(self.learner.checkpoints())
        nominal = self.learner.nominal_calls(run.rules)

        with self._progress(last, elapsed.iteration) as advance:
            saved, note = time.perf_counter(), ""
            for count, (policy, calls) in enumerate(_timed(self.learner.learn(run), elapsed)):
                iteration = elapsed.iteration
                if count == 0:
                    _check_storable(policy, run)
                if iteration in checkpoints or iteration == last:
                    scored, details = self._score(policy, iteration, advance)
                    point = {"iteration": iteration, "calls": int(calls), "seconds": elapsed.seconds}
                    point["nominal_calls"] = int(calls) if nominal is None else nominal * iteration
                    stored = {} if iteration == last else {"policy": encode_policy(policy)}
                    elapsed.curve.append(point | scored | stored)  # type: ignore[arg-type]
                    is_bound = scored["capped_games"] or scored["unconverged"]
                    note = f"{format_score(scored['mean_lines'], math.nan, is_bound)} lines at iteration {iteration}"
                if iteration == last:
                    figures = {"cpu_seconds": elapsed.cpu_seconds, **run.figures}
                    result = {"curve": elapsed.curve, "policy": encode_policy(policy), **details}
                    return result | {"figures": figures, "tables": run.tables}
                if self.snapshot and run.snapshot and time.perf_counter() - saved >= SNAPSHOT_SECONDS:
                    snapshots.save(self.snapshot, run.snapshot(), elapsed, self.stamp, self.index)
                    saved = time.perf_counter()
                advance(1, note)
        raise Refusal(f"{self.learner.name} stopped after {elapsed.iteration} of its {last} iterations")

    def rescore(self, result: dict[str, Any]) -> dict[str, Any]:
        """A stored result, with its stale checkpoints scored again where their policies were kept."""
        stale = [(point, policy) for point, policy in self.terms.stale(result) if policy]
        with self._progress(len(stale), 0) as advance:
            for point, policy in stale:
                scored, details = self._score(decode_policy(policy), point["iteration"], advance)
                point.update(scored)
                if point is result["curve"][-1]:
                    result.update(details)
                advance()
        return result

    def _score(self, policy: Policy, iteration: int, advance: Advance) -> tuple[dict[str, Any], dict[str, Any]]:
        def show(n: float = 1, note: str = "") -> None:
            advance(0, f"scoring iteration {iteration}: {note}")

        return self.terms.measure(policy, self.index, iteration == self.learner.iterations, self.jobs, show)

    @contextmanager
    def _progress(self, total: int, done: int) -> Iterator[Advance]:
        shown = progress(f"Replication {self.index}", total, done=done)
        with shown if self.shows_progress else nullcontext(lambda n=1, note="": None) as advance:
            yield advance


def _timed(iterations: Iterator[tuple[Policy, int]], elapsed: Elapsed) -> Iterator[tuple[Policy, int]]:
    """Counts the learner's iterations and its own time, but not the time between them."""
    start, cpu_start = time.perf_counter(), time.process_time()
    for outcome in iterations:
        elapsed.iteration += 1
        elapsed.seconds += time.perf_counter() - start
        elapsed.cpu_seconds += time.process_time() - cpu_start
        yield outcome
        start, cpu_start = time.perf_counter(), time.process_time()


def _check_storable(policy: Policy, run: Run) -> None:
    """Refuse at the first iteration what would fail after the last."""
    decode_policy(encode_policy(policy))
    to_json([run.figures, run.tables])
