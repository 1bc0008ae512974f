"""One run of `train`: its checks, its replications, and their scores."""

import dataclasses
import math
import os
import sys
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

from agents.learner import Learner
from agents.policies.base import Policy
from agents.policies.files import decode_policy, missing_code
from agents.reports.curves import Curve, Point
from agents.scoring.games import may_never_end
from agents.scoring.statistics import UNKNOWN, Interval, mean_interval, standard_error
from agents.training.finals import Carried, Final
from agents.training.folder import TrainingFolder, snapshot_name
from agents.training.outcome import Training
from agents.training.recorded import code_of
from agents.training.replication import Replicate
from agents.training.scalars import events_name
from agents.training.scores import Score, Terms, has_long_games
from regression.errors import Refusal
from regression.replications.folder import START_AGAIN
from regression.replications.stored import MAX_REPLICATIONS, Replications
from regression.replications.workers import Result, Workers
from regression.terminal import printable, require
from tetris_gym.rules import whole_number
from tetris_gym.threads import job_count


class Plan:
    """A run of `train`. Making one refuses all that can be refused in advance, and writes nothing."""

    def __init__(
        self,
        learner: Learner,
        out: str | os.PathLike[str] | None,
        terms: Terms,
        count: int,
        jobs: int | None,
        scheduler: str | None,
        fresh: bool,
        tensorboard: bool = False,
    ) -> None:
        if not isinstance(learner, Learner):
            raise Refusal(f"the learner must be an instance of a Learner, such as MLearning(), not {learner!r:.80}")
        if tensorboard:
            require("tensorboardX", "tensorboard")
            if out is None:
                raise Refusal("TensorBoard reads files, so it needs a folder as `out`")
        count, self.jobs = whole_number("replications", count, 1, MAX_REPLICATIONS), job_count(jobs)
        self.learner, self.terms, self.workers = learner, terms, Workers(self.jobs, scheduler)
        learner.check(terms.rules)
        if out is None:
            self.folder, self.replications = None, Replications(count, None)
        else:
            self.folder = TrainingFolder(out, learner, terms, count, fresh)
            self.replications = Replications(count, self.folder, self.folder.check_result)
        self.terms = dataclasses.replace(terms, score=terms.score or self._default_score())
        self._chose_estimates = terms.score is None and self.terms.score == "estimate"
        # A Dask worker shares no disk with us.
        self.snapshots = {index: snapshot_name(index) for index in self.replications.missing if scheduler is None}
        self.events = {index: events_name(index) for index in range(count) if tensorboard}
        self._code = code_of(learner, terms.rules)
        self._carried: dict[int, Carried | None] = {}
        if self.folder is not None:
            self.folder.check_free([*self.snapshots.values(), *self.events.values()])
            self._check_rescoring(self.folder)

    def carry_out(self, description: str) -> Training:
        plays_whole_games = self.terms.score == "games" and self.terms.max_pieces is None and not self.terms.keys
        remedy = "--max-pieces" if may_never_end(self.terms.rules) else "--score estimate"
        advice = f"If whole games take too long, give {remedy}" if plays_whole_games else ""
        if self._chose_estimates:
            note = f"{description}: whole games would take hours under these rules, so the scores are estimates"
            print(printable(note), file=sys.stderr)
        with nullcontext() if self.folder is None else self.folder.held():
            if self.folder is not None:
                self.folder.claim([*self.snapshots.values(), *self.events.values()])
            learning = {index: work.learn for index, work in self._work(self.replications.missing).items()}
            self.replications.say_reused(description)
            self.replications.compute(learning, self.workers, description, advice, self._receive)
            if self.folder is None:
                return self._collect()

            self.folder.remove(map(snapshot_name, range(self.replications.count)))
            self._rescore(description, advice)
            training = self._collect()
            self.folder.write_reports(training, self.replications.in_order())
            if self.events:
                written = learning if self.workers.scheduler is None else {}
                results = self.replications.results
                self.folder.write_events({index: results[index] for index in self.events if index not in written})
        return training

    def _receive(self, index: int, learned: tuple[Result, Carried | None]) -> Result:
        result, self._carried[index] = learned
        return result

    def _default_score(self) -> Score:
        """Whole games, unless they would be very long. A folder that has played them keeps them."""
        finals = [result["curve"][-1] for result in self.replications.results.values()]
        has_played_them = any(not final.get("precision") and not final["capped_games"] for final in finals)
        if self.terms.max_pieces is not None or has_played_them or self.terms.rules.randomizer == "sequence":
            return "games"
        return "estimate" if has_long_games(self.terms.rules, self.learner.long_game_pieces) else "games"

    def _work(self, indices: list[int]) -> dict[int, Replicate]:
        """Local replications share the cores, and the first of them shows how it is getting on."""
        local, folder = self.workers.scheduler is None, self.folder
        jobs = max(self.jobs // max(len(indices), 1), 1) if local else 1
        return {
            index: Replicate(
                self.learner,
                self.terms,
                index,
                jobs,
                shows_progress=local and index == indices[0],
                snapshot=folder.path / self.snapshots[index] if folder and index in self.snapshots else None,
                stamp=folder.record.stamp if folder else None,
                events=folder.path / self.events[index] if folder and local and self.events else None,
            )
            for index in indices
        }

    def _rescorable(self, result: Result) -> dict[int, Any]:
        """By iteration, the stored policies of the stale checkpoints, where they can be opened."""
        stale = self.terms.stale(result)
        return {at["iteration"]: policy for at, policy in stale if policy and not missing_code(policy, self._code)}

    def _check_rescoring(self, folder: TrainingFolder) -> None:
        for result in self.replications.results.values():
            folder.complete_points(result)
            final = result["curve"][-1]
            is_stale = any(point is final for point, _ in self.terms.stale(result))
            if is_stale and final["iteration"] not in self._rescorable(result):
                games, cap = final["games"], final["max_pieces"]
                scoring = f"--games {games}" if games else f"--score estimate --precision {final['precision']}"
                scoring += f" --max-steps {final['max_steps']}" if "max_steps" in final else ""
                raise Refusal(
                    f"{folder.path} has no policies that can be scored again: score as before ({scoring}, and"
                    f" {'no cap' if cap is None else f'--max-pieces {cap}'}), {START_AGAIN}"
                )

    def _rescore(self, description: str, advice: str) -> None:
        """Score the stored policies on the games that are asked for now, where those differ."""
        results = self.replications.results
        stale: dict[int, dict[int, Policy]] = {}
        for index, result in sorted(results.items()):
            for iteration, stored in self._rescorable(result).items():
                stale.setdefault(index, {})[iteration] = decode_policy(stored, self._code)
        works = self._work(list(stale))
        jobs = {index: partial(work.rescore, results[index], stale[index]) for index, work in works.items()}
        self.replications.compute(jobs, self.workers, f"{description}, scored again", advice)
        if any(map(self.terms.stale, results.values())):
            note = f"{description}: the earlier checkpoints keep their scores, since their policies were not stored"
            print(printable(note), file=sys.stderr)

    def _collect(self) -> Training:
        results, rules = self.replications.in_order(), self.terms.rules
        points = [_point(index, point) for index, result in enumerate(results) for point in result["curve"]]
        figures: dict[str, list[float]] = {}
        for result in results:
            for name, value in result["figures"].items():
                figures.setdefault(name, []).append(value)
        return Training(
            self.learner,
            rules,
            Curve(points, rules, self.terms.keys),
            [Final(result["policy"], self._carried.get(index), self._code) for index, result in enumerate(results)],
            np.array([result["lines"] for result in results], np.int64),
            {name: float(np.mean(values)) for name, values in figures.items()},
            _whole_game_mean(results),
            results[0].get("std_error", standard_error(results[0]["lines"])),
            results[0].get("points_std_error", math.nan),
            self.replications.reused,
            self.replications.provenance,
        )


def _point(replication: int, stored: dict[str, Any]) -> Point:
    fields = {name: stored[name] for name in Point._fields if name in stored}
    return Point(**fields | {"replication": replication, "estimated": int(bool(stored.get("precision")))})


def _whole_game_mean(results: list[Result]) -> Interval:
    """The mean of each policy's own estimate. All their lines over all their losses would favour the worst policy."""
    estimates = []
    for result in results:
        final = result["curve"][-1]
        in_version_1 = UNKNOWN if final["capped_games"] else UNKNOWN._replace(estimate=final["mean_lines"])
        estimates.append(Interval(*result.get("whole_game_mean", in_version_1)))
    return estimates[0] if len(estimates) == 1 else mean_interval([interval.estimate for interval in estimates])
