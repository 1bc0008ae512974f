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
    """The result of `train`. Printing it gives the score and what a reader must know of it.

    Attributes:
        learner: The learner that was trained.
        rules: The rules of its games.
        curve: The score of every replication at every checkpoint.
        finals: The stored form of each replication's final policy; `policies` opens them.
        lines: The lines of each final policy's scoring games, of shape (replications, games). Estimates have none.
        figures: The means over the replications of what the learner left in `Run.figures`.
        whole_game_mean: Where games were capped, an estimate of the lines of a whole game, with its 95% interval.
        first_std_error: The standard error of the first replication's own score in lines.
        first_points_std_error: The same in points.
        reused: How many replications the folder already held.
        provenance: What to know of those, if they come from an earlier release.
    """

    learner: Learner
    rules: Rules
    curve: Curve
    finals: list[Final]
    lines: NDArray[np.int64]
    figures: dict[str, float]
    whole_game_mean: Interval
    first_std_error: float
    first_points_std_error: float
    reused: int = 0
    provenance: str | None = None

    @cached_property
    def policies(self) -> list[Policy]:
        """The final policy of each replication."""
        return [final.open() for final in self.finals]

    @property
    def scores(self) -> list[float]:
        """The mean lines of each replication's final policy. An unconverged estimate gives its lower bound."""
        return [point.mean_lines for point in self.curve.finals().values()]

    @property
    def estimated(self) -> bool:
        """Whether the scores are estimates, and not from whole games."""
        return self.lines.size == 0

    @property
    def unconverged(self) -> int:
        """How many of the final policies' estimates did not converge."""
        return sum(point.unconverged for point in self.curve.finals().values())

    @property
    def mean_lines(self) -> float:
        """The final policies' mean lines a game."""
        return float(np.mean(self.scores if self.estimated else self.lines))

    @property
    def std_error(self) -> float:
        """The standard error of `mean_lines`: over the replications, or if there is one, that of its own score."""
        return standard_error(self.scores) if len(self.lines) > 1 else self.first_std_error

    @property
    def mean_points(self) -> float:
        """The final policies' mean points a game, which are lines unless the rules have a scoring."""
        return self.mean_lines if self.rules.scoring == "lines" else self.curve.final_points()[0]

    @property
    def points_std_error(self) -> float:
        """The standard error of `mean_points`."""
        if self.rules.scoring == "lines":
            return self.std_error
        return self.curve.final_points()[1] if len(self.lines) > 1 else self.first_points_std_error

    @property
    def std_error_over(self) -> str:
        """What the standard errors are over: `"replications"`, `"games"` or `"estimate"`."""
        if len(self.lines) > 1:
            return "replications"
        return "estimate" if self.estimated else "games"

    @property
    def capped_games(self) -> int:
        """How many of the final policies' games were stopped by the cap."""
        return sum(point.capped_games for point in self.curve.finals().values())

    def summary(self) -> dict[str, Any]:
        """Collect the main figures.

        Returns:
            What `summary.json` holds: the scores, the calls, the training time and the rules, by name.
        """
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
