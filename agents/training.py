"""Trains a learner over replications, and writes its results."""

import dataclasses
import os
import shutil
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agents.curves import Curve, Point, plot_curves
from agents.evaluation import format_score, standard_error, without_nan
from agents.learner import Learner
from agents.policies.base import Policy
from agents.policies.files import decode_policy, save_policy
from agents.replication import Protocol, Replicate
from regression.errors import Refusal
from regression.replications import MAX_REPLICATIONS, results_folder, run_replications
from regression.storage import save_figure, write_csv, write_json
from tetris_gym import Rules
from tetris_gym.rules import whole_number
from tetris_gym.threads import job_count


@dataclass(frozen=True, eq=False)
class Training:
    """What the replications of one learner came to."""

    learner: Learner
    rules: Rules
    curve: Curve
    policies: list[Policy]  # the final one of each replication
    lines: NDArray[np.int64]  # (replications, games): their scoring games
    figures: dict[str, float]  # means over replications

    @property
    def mean_lines(self) -> float:
        return float(self.lines.mean())

    @property
    def std_error(self) -> float:
        """Over the replications, or over the games if there is only one."""
        return standard_error(self.lines.mean(1) if len(self.lines) > 1 else self.lines[0])

    @property
    def capped_games(self) -> int:
        return sum(point.capped_games for point in self.curve.finals().values())

    def summary(self) -> dict[str, Any]:
        final = self.curve.checkpoints()[-1]
        lost = self.lines.size - self.capped_games
        return {
            "agent": self.learner.name,
            "mean_lines": self.mean_lines,
            "std_error": self.std_error,
            "replications": len(self.lines),
            "games": self.lines.shape[1],
            "capped_games": self.capped_games,
            "lines_per_lost_game": int(self.lines.sum()) / lost if lost else None,
            "calls": final.calls,
            "nominal_calls": final.nominal_calls,
            "train_seconds": final.seconds,
            **self.figures,
            "rules": dataclasses.asdict(self.rules),
        }

    def __str__(self) -> str:
        replications, games = self.lines.shape
        capped = f"; {self.capped_games:,} games were capped, so the mean is too low" if self.capped_games else ""
        return (
            f"{format_score(self.mean_lines, self.std_error)} lines over {replications:,} "
            f"replication{'s' * (replications > 1)} of {games:,} games ({self.rules}){capped}"
        )


def train(
    learner: Learner,
    out: str | os.PathLike[str] | None = None,
    *,
    rules: Rules | None = None,
    seed: int = 0,
    replications: int = 1,
    games: int | None = None,
    curve_games: int | None = None,
    max_pieces: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    description: str = "Replications",
) -> Training:
    """Run independent replications of `learner`, scoring each at its checkpoints on games that it never sees.

    Args:
        out: The folder for the results. Called again with the same settings, `train` does only what is missing.
        games: Scoring games for each final policy; by default the learner's `scoring_games`.
        curve_games: Scoring games at the earlier checkpoints; by default `games`.
        max_pieces: A cap on the pieces of each scoring game.
        jobs: Cores; None means all. The results do not depend on it.
        scheduler: The address of a Dask scheduler to run on.
    """
    rules = Rules() if rules is None else rules
    protocol = Protocol(rules, seed, learner.scoring_games if games is None else games, curve_games, max_pieces)
    whole_number("replications", replications, 1, MAX_REPLICATIONS)
    jobs = job_count(jobs)
    learner.check(rules)

    folder = None if out is None else Path(out)
    local = scheduler is None
    task = Replicate(
        learner,
        protocol,
        jobs=max(jobs // replications, 1) if local else 1,
        snapshots=folder / "snapshots" if folder and local else None,
        progress=local and replications == 1,
    )
    settings = {"agent": learner.name, "learner": dataclasses.asdict(learner), **dataclasses.asdict(protocol)}
    with nullcontext() if folder is None else results_folder(folder, settings):
        if folder is not None and (folder / f"policy-{replications}.json").exists():
            raise Refusal(f"{folder} holds a finished run of more than {replications} replications: ask for as many")
        results = run_replications(
            task,
            replications,
            folder=folder,
            settings=settings,
            jobs=jobs,
            scheduler=scheduler,
            description=description,
        )
        try:
            training = _collect(learner, rules, results)
        except (KeyError, TypeError, ValueError) as error:
            raise Refusal(f"a replication stored in {folder} is damaged: {error!r}") from error
        if folder is not None:
            _write(folder, training, [result["tables"] for result in results])
    return training


def _collect(learner: Learner, rules: Rules, results: list[dict[str, Any]]) -> Training:
    curve = Curve([Point(index, **point) for index, result in enumerate(results) for point in result["curve"]], rules)
    policies = [decode_policy(result["policy"]) for result in results]
    lines = np.array([result["lines"] for result in results], np.int64)
    figures = {name: float(np.mean([result["figures"][name] for result in results])) for name in results[0]["figures"]}
    return Training(learner, rules, curve, policies, lines, figures)


def _write(folder: Path, training: Training, tables: list[dict[str, list[list[Any]]]]) -> None:
    for index, (policy, own_tables) in enumerate(zip(training.policies, tables, strict=True)):
        suffix = f"-{index}" if index else ""
        save_policy(policy, folder / f"policy{suffix}.json")
        for name, (header, *rows) in own_tables.items():
            write_csv(folder / f"{Path(name).name}{suffix}.csv", header, rows)
        (folder / "snapshots" / f"{index:04d}.npz").unlink(missing_ok=True)
    if not any((folder / "snapshots").glob("*.npz")):
        shutil.rmtree(folder / "snapshots", ignore_errors=True)
    training.curve.save(folder / "curve.csv")
    write_json(folder / "summary.json", "stew-training", without_nan(training.summary()))
    save_figure(folder / "curve.png", plot_curves({training.learner.name: training.curve}, "calls", training.rules))
