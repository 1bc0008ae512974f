"""One replication: run a learner, score it at its checkpoints, and keep a slow one's state against a kill."""

import io
import json
import time
import zipfile
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from agents.evaluation import Evaluation, evaluate
from agents.learner import Learner, Run
from agents.policies.base import Policy
from agents.policies.files import encode_policy
from regression import terminal
from regression.errors import Refusal
from regression.storage import to_json, write_atomic
from tetris_gym import Rules
from tetris_gym.rules import whole_number

MAX_SCORING_GAMES = 1_000_000
SNAPSHOT_VERSION = 1
SNAPSHOT_SECONDS = 20.0
_OWN_ENTRY = "replication.json"


@dataclass
class Protocol:
    """What learners must share for their scores to be compared. `train` describes the fields."""

    rules: Rules = field(default_factory=Rules)
    seed: int = 0
    games: int = 100
    curve_games: int | None = None
    max_pieces: int | None = None

    def __post_init__(self) -> None:
        self.seed = whole_number("seed", self.seed, 0, (1 << 128) - 1)
        self.games = whole_number("games", self.games, 1, MAX_SCORING_GAMES)
        curve_games = self.games if self.curve_games is None else self.curve_games
        self.curve_games = whole_number("curve_games", curve_games, 1, MAX_SCORING_GAMES)
        if self.max_pieces is not None:
            self.max_pieces = whole_number("max_pieces", self.max_pieces, 1, 1 << 62)

    def score(self, policy: Policy, replication: int, final: bool, jobs: int) -> Evaluation:
        games = self.games if final or self.curve_games is None else self.curve_games
        return evaluate(
            policy, games, self.seed, rules=self.rules, max_pieces=self.max_pieces, jobs=jobs, replication=replication
        )


@dataclass(frozen=True)
class Replicate:
    """The task that `run_replications` calls with each replication's index."""

    learner: Learner
    protocol: Protocol
    jobs: int
    snapshots: Path | None
    progress: bool

    def __call__(self, index: int) -> dict[str, Any]:
        run = Run(self.protocol.rules, self.protocol.seed, index, self.jobs)
        self.learner.check(run.rules)  # so that a fresh worker's imports are not timed as training
        file = self.snapshots / f"{index:04d}.npz" if self.snapshots else None
        done: dict[str, Any] = {"iteration": 0, "seconds": 0.0, "cpu_seconds": 0.0, "curve": []}
        if file and file.exists():
            done = _resume(file, run)
        last, checkpoints = self.learner.iterations, set(self.learner.checkpoints())
        nominal = self.learner.nominal_calls(run.rules)

        with terminal.progress("Iterations", last) if self.progress else nullcontext(lambda *_: None) as advance:
            advance(done["iteration"])
            saved = start = time.perf_counter()
            cpu_start, note = time.process_time(), ""
            for iteration, (policy, calls) in enumerate(self.learner.learn(run), done["iteration"] + 1):
                done["iteration"] = iteration
                done["seconds"] += time.perf_counter() - start
                done["cpu_seconds"] += time.process_time() - cpu_start
                if iteration in checkpoints or iteration == last:
                    score = self.protocol.score(policy, index, iteration == last, self.jobs)
                    point = {"iteration": iteration, "calls": int(calls), "seconds": done["seconds"]}
                    point["nominal_calls"] = int(calls) if nominal is None else nominal * iteration
                    done["curve"].append({**point, "mean_lines": score.mean_lines, "capped_games": score.capped_games})
                    note = f"{score.mean_lines:,.0f} lines at iteration {iteration}"
                if iteration == last:
                    figures = {"cpu_seconds": done["cpu_seconds"], **run.figures}
                    result = {"curve": done["curve"], "lines": score.lines, "figures": figures, "tables": run.tables}
                    return {**result, "policy": encode_policy(policy)}
                if file and run.snapshot and time.perf_counter() - saved >= SNAPSHOT_SECONDS:
                    _save(file, run.snapshot(), done)
                    saved = time.perf_counter()
                advance(1, note)
                start, cpu_start = time.perf_counter(), time.process_time()
        raise Refusal(f"{self.learner.name} stopped after {done['iteration']} of its {last} iterations")


def _save(file: Path, arrays: dict[str, Any], done: dict[str, Any]) -> None:
    own: dict[str, Any] = {_OWN_ENTRY: np.array(to_json({"format_version": SNAPSHOT_VERSION, **done}))}
    archive = io.BytesIO()
    np.savez(archive, allow_pickle=False, **arrays, **own)
    write_atomic(file, archive.getvalue())


def _resume(file: Path, run: Run) -> dict[str, Any]:
    try:
        with file.open("rb") as opened, np.lib.npyio.NpzFile(opened) as archive:
            run.resumed = dict(archive)
        stored = json.loads(run.resumed.pop(_OWN_ENTRY).item())
        if stored["format_version"] <= SNAPSHOT_VERSION:
            return {name: stored[name] for name in ("iteration", "seconds", "cpu_seconds", "curve")}
    except (ValueError, KeyError, TypeError, EOFError, NotImplementedError, zipfile.BadZipFile) as error:
        raise Refusal(f"{file} is damaged ({error}): delete it to start that replication again") from error
    raise Refusal(f"{file} comes from a newer stew-tetris: upgrade")
