"""What the replications of one learner came to."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agents.learner import Learner
from agents.policies.base import Policy
from agents.reports.curves import Curve
from agents.scoring import rulebook
from agents.scoring.games import SEQUENCE_NOTE, describe_capping
from agents.scoring.statistics import Interval, format_scores, standard_error
from agents.training.finals import Final
from tetris_gym import Rules


@dataclass(frozen=True, eq=False)
class Training:
    """The result of `train`."""

    learner: Learner
    rules: Rules
    curve: Curve
    finals: list[Final]
    lines: NDArray[np.int64]  # (replications, games): their scoring games, of which estimates have none
    figures: dict[str, float]  # means over replications
    whole_game_mean: Interval  # an estimate, where games were capped
    first_std_error: float  # of the first replication's own score
    first_points_std_error: float
    reused: int = 0  # replications that the folder already held
    provenance: str | None = None  # what to know of those, if they come from an earlier release

    @cached_property
    def policies(self) -> list[Policy]:
        """The final one of each replication."""
        return [final.open() for final in self.finals]

    @property
    def scores(self) -> list[float]:
        """Of each replication's final policy. An estimate that has not converged gives its lower bound."""
        return [point.mean_lines for point in self.curve.finals().values()]

    @property
    def estimated(self) -> bool:
        return self.lines.size == 0

    @property
    def unconverged(self) -> int:
        return sum(point.unconverged for point in self.curve.finals().values())

    @property
    def mean_lines(self) -> float:
        return float(np.mean(self.scores if self.estimated else self.lines))

    @property
    def std_error(self) -> float:
        """Over the replications, or if there is only one, that of its own score."""
        return standard_error(self.scores) if len(self.lines) > 1 else self.first_std_error

    @property
    def mean_points(self) -> float:
        return self.mean_lines if self.rules.scoring == "lines" else self.curve.final_points()[0]

    @property
    def points_std_error(self) -> float:
        if self.rules.scoring == "lines":
            return self.std_error
        return self.curve.final_points()[1] if len(self.lines) > 1 else self.first_points_std_error

    @property
    def std_error_over(self) -> str:
        if len(self.lines) > 1:
            return "replications"
        return "estimate" if self.estimated else "games"

    @property
    def capped_games(self) -> int:
        return sum(point.capped_games for point in self.curve.finals().values())

    def summary(self) -> dict[str, Any]:
        final = self.curve.checkpoints()[-1]
        return {
            "agent": self.learner.name,
            "mean_lines": self.mean_lines,
            "std_error": self.std_error,
            "std_error_over": self.std_error_over,
            "mean_points": self.mean_points,
            "points_std_error": self.points_std_error,
            "replications": len(self.lines),
            "games": self.lines.shape[1],
            "score": "estimate" if self.estimated else "games",
            "unconverged": self.unconverged,
            "capped_games": self.capped_games,
            "lines_per_lost_game": self.whole_game_mean.estimate,
            "lines_per_lost_game_interval": self.whole_game_mean.ends,
            "calls": final.calls,
            "nominal_calls": final.nominal_calls,
            "train_seconds": final.seconds,
            **self.figures,
            **rulebook.as_json(self.rules, self.curve.keys),
            "provenance": self.provenance,
        }

    def __str__(self) -> str:
        replications, games = self.lines.shape
        scores = self.mean_lines, self.std_error, self.mean_points, self.points_std_error
        score = format_scores(self.rules, *scores, self.unconverged > 0)
        scored = ", each an estimate" if self.estimated else f" of {games:,} games"
        lines = [f"{score} over {replications:,} replication{'s' * (replications > 1)}{scored} ({self.curve.label})"]
        if replications > 1:
            lines.append("The standard error is over the replications")
        elif not math.isnan(self.std_error):
            lines.append("The standard error covers this one policy's score, not how runs differ: add replications")
        if self.unconverged:
            lines.append(f"{self.unconverged:,} did not converge, and count with a lower bound: raise --max-pieces")
        if self.capped_games:
            lines.append(describe_capping(self.capped_games, self.whole_game_mean, self.curve.keys))
        if self.rules.randomizer == "sequence":
            lines.append(SEQUENCE_NOTE)
        if self.provenance:
            lines.append(self.provenance)
        return "\n".join(lines)
