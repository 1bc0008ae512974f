"""One replication: run a learner, score it at its checkpoints, and score it again on other games."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np

from agents.learner import MAX_ITERATIONS, Learner, Run
from agents.policies.base import Policy
from agents.policies.files import Stored, decode_policy, encode_policy, features_as_code, missing_code, why_unsavable
from agents.scoring.statistics import format_score
from agents.training import snapshots
from agents.training.finals import Carried
from agents.training.scalars import Row, event_file
from agents.training.scores import Terms
from agents.training.snapshots import Elapsed, StoredPoint
from regression.errors import Refusal
from regression.progress import Advance, progress
from regression.storage import to_json

SNAPSHOT_SECONDS = 20.0


class StoredReplication(TypedDict):
    curve: list[StoredPoint]
    policy: dict[str, Any] | None  # the final one, unless it cannot be saved
    lines: list[int]  # of its scoring games; none for an estimate
    std_error: NotRequired[float]  # of those games, or of the estimate
    points_std_error: NotRequired[float]
    whole_game_mean: NotRequired[tuple[float, float, float]]  # their `Interval`
    figures: dict[str, float]
    tables: dict[str, list[list[Any]]]
    scalars: NotRequired[list[dict[str, int | float]]]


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
    events: Path | None = None  # for TensorBoard

    def learn(self) -> tuple[dict[str, Any], Carried | None]:
        """What is to be stored, and the final policy itself if that does not suffice to make it again."""
        run = Run(self.terms.rules, self.terms.seed, self.index, self.jobs, keys=self.terms.keys)
        self.learner.check(run.rules)  # so that a fresh worker's imports are not timed as training
        elapsed = Elapsed()
        if self.snapshot and self.snapshot.exists():
            run.resumed, elapsed = snapshots.load(self.snapshot, self.stamp, self.index)
        last, checkpoints = self.learner.iterations, set(self.learner.checkpoints())
        iterations = _timed(self.learner.learn(run), elapsed)
        policy: Policy | None = None

        board = nullcontext() if self.events is None else event_file(self.events, elapsed.scalars)
        with self._progress(last, elapsed.iteration) as advance, board as events:
            saved, note = time.perf_counter(), ""
            for count, outcome in enumerate(iterations):
                policy, calls = self._checked(outcome)
                if count == 0:
                    self._try_out(policy, run)
                row: Row = {"iteration": elapsed.iteration, "calls": calls, "seconds": elapsed.seconds}
                scalars = run.take_scalars()
                if elapsed.iteration == (last or MAX_ITERATIONS):
                    break
                if elapsed.iteration in checkpoints:
                    point, _ = self._checkpoint(policy, row, False, advance)
                    elapsed.curve.append(point)
                    scalars["mean_lines"] = point["mean_lines"]
                    note = _describe(point)
                if scalars:
                    elapsed.scalars.append(row | scalars)
                    if events:
                        events.add(row | scalars)
                if self.snapshot and run.snapshot and time.perf_counter() - saved >= SNAPSHOT_SECONDS:
                    snapshots.save(self.snapshot, run.snapshot(), elapsed, self.stamp, self.index)
                    saved = time.perf_counter()
                advance(1, note)
            if policy is None or elapsed.iteration < (last or 1):
                raise Refusal(f"{self.learner.name} stopped after {elapsed.iteration} of its {last or 1} iterations")

            # A learner that does not state its iterations has had its last one recorded as an ordinary one.
            point, details = self._checkpoint(policy, row, True, advance)
            curve = [*_before(elapsed.curve, elapsed.iteration), point]
            rows = [*_before(elapsed.scalars, elapsed.iteration), row | scalars | {"mean_lines": point["mean_lines"]}]
            if events:
                shown = elapsed.scalars[-1] if len(rows) == len(elapsed.scalars) else {}
                events.add(dict(rows[-1].items() - shown.items()) | {"calls": calls})
        stored = _stored(policy)
        figures = {"cpu_seconds": elapsed.cpu_seconds, **run.figures}
        result = {"curve": curve, "policy": stored, **details, "figures": figures, "tables": run.tables}
        return result | {"scalars": rows}, Carried(policy) if stored is None or missing_code(stored, ()) else None

    def rescore(self, result: dict[str, Any], policies: dict[int, Policy]) -> dict[str, Any]:
        """A stored result, with the checkpoints at these iterations scored again."""
        points = {point["iteration"]: point for point in result["curve"]}
        rows = {row["iteration"]: row for row in result.get("scalars", [])}
        with self._progress(len(policies), 0) as advance:
            for iteration, policy in policies.items():
                final = points[iteration] is result["curve"][-1]
                scored, details = self._score(policy, iteration, final, advance)
                points[iteration].update(scored)
                if iteration in rows:
                    rows[iteration]["mean_lines"] = scored["mean_lines"]
                if final:
                    result.update(details)
                advance()
        return result

    def _checked(self, outcome: Any) -> tuple[Policy, int]:
        policy, calls = outcome if isinstance(outcome, tuple | list) and len(outcome) == 2 else (outcome, None)
        if not isinstance(calls, int | float | np.number) or not 0 <= calls < 1e18:
            raise Refusal(f"{self.learner.name} must yield a policy and its calls so far, not {outcome!r:.80}")
        features = getattr(self.learner, "features", "bcts")
        observation = getattr(self.learner, "observation", None)
        return self.terms.player(policy, features, observation), int(calls)

    def _try_out(self, policy: Policy, run: Run) -> None:
        """Fail at the first iteration on what would fail after the last."""
        self.terms.try_out(policy)
        to_json([run.figures, run.tables])
        if (stored := _stored(policy)) is not None:
            loaded = decode_policy(stored, [type(policy), features_as_code(policy.features, policy.rules)])
            if to_json(_stored(loaded)) != to_json(stored):
                raise Refusal(f"{type(policy).__name__}.from_json does not give back the policy that `to_json` saved")

    def _checkpoint(self, policy: Policy, row: Row, final: bool, advance: Advance) -> tuple[Any, dict[str, Any]]:
        """Its `StoredPoint`, and what a replication keeps of a final policy."""
        scored, details = self._score(policy, int(row["iteration"]), final, advance)
        nominal = self.learner.nominal_calls(self.terms.rules)
        point = {**row, "nominal_calls": row["calls"] if nominal is None else nominal * row["iteration"], **scored}
        if not final and (stored := _stored(policy)) is not None:
            point["policy"] = stored
        return point, details

    def _score(
        self, policy: Policy, iteration: int, final: bool, advance: Advance
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        def show(n: float = 1, note: str = "") -> None:
            advance(0, f"scoring iteration {iteration}: {note}")

        return self.terms.measure(policy, self.index, final, self.jobs, show)

    @contextmanager
    def _progress(self, total: int | None, done: int) -> Iterator[Advance]:
        shown = progress(f"Replication {self.index}", total, done=done)
        with shown if self.shows_progress else nullcontext(lambda n=1, note="": None) as advance:
            yield advance


def _stored(policy: Policy) -> Stored | None:
    return None if why_unsavable(policy) else encode_policy(policy)


def _before(records: Iterable[Any], iteration: int) -> list[Any]:
    return [record for record in records if record["iteration"] < iteration]


def _describe(point: dict[str, Any]) -> str:
    score = format_score(point["mean_lines"], math.nan, point["capped_games"] or point["unconverged"])
    return f"{score} lines at iteration {point['iteration']}"


def _timed(iterations: Iterable[Any], elapsed: Elapsed) -> Iterator[Any]:
    """Counts the learner's iterations and its own time, but not the time between them."""
    if not isinstance(iterations, Iterable) or isinstance(iterations, tuple):
        raise Refusal("a learner's `learn` must yield after each iteration, not return")
    start, cpu_start = time.perf_counter(), time.process_time()
    for outcome in iterations:
        elapsed.iteration += 1
        elapsed.seconds += time.perf_counter() - start
        elapsed.cpu_seconds += time.process_time() - cpu_start
        yield outcome
        start, cpu_start = time.perf_counter(), time.process_time()
