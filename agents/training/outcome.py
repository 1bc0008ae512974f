"""What the replications of one learner came to."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agents.learner import Learner
from agents.policies.base import Policy
from agents.reports.curves import Curve
from agents.scoring.games import describe_capping
from agents.scoring.statistics import Interval, format_score, standard_error
from tetris_gym import Rules


@dataclass(frozen=True, eq=False)
class Training:
    """The result of `train`."""

    learner: Learner
    rules: Rules
    curve: Curve
    policies: list[Policy]  # the final one of each replication
    lines: NDArray[np.int64]  # (replications, games): their scoring games
    figures: dict[str, float]  # means over replications
    whole_game_mean: Interval  # an estimate, where games were capped
    reused: int = 0  # replications that the folder already held
    provenance: str | None = None  # what to know of those, if they come from an earlier release

    @property
    def mean_lines(self) -> float:
        return float(self.lines.mean())

    @property
    def std_error(self) -> float:
        """Over the replications, or over the games if there is only one."""
        return standard_error(self.lines.mean(1) if len(self.lines) > 1 else self.lines[0])

    @property
    def std_error_over(self) -> str:
        return "replications" if len(self.lines) > 1 else "games"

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
            "replications": len(self.lines),
            "games": self.lines.shape[1],
            "capped_games": self.capped_games,
            "lines_per_lost_game": self.whole_game_mean.estimate,
            "lines_per_lost_game_interval": self.whole_game_mean.ends,
            "calls": final.calls,
            "nominal_calls": final.nominal_calls,
            "train_seconds": final.seconds,
            **self.figures,
            "rules": dataclasses.asdict(self.rules),
            "provenance": self.provenance,
        }

    def __str__(self) -> str:
        replications, games = self.lines.shape
        score = format_score(self.mean_lines, self.std_error)
        lines = [f"{score} lines over {replications:,} replication{'s' * (replications > 1)} of {games:,} games"]
        lines[0] += f" ({self.rules})"
        if replications > 1:
            lines.append("The standard error is over the replications")
        elif games > 1:
            lines.append("The standard error covers this one policy's games, not how runs differ: add replications")
        if self.capped_games:
            lines.append(describe_capping(self.capped_games, self.whole_game_mean))
        if self.provenance:
            lines.append(self.provenance)
        return "\n".join(lines)
