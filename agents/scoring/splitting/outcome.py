"""What `estimate` found."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from agents.scoring.statistics import format_scores
from tetris_gym import Rules


@dataclass(frozen=True)
class Estimate:
    """The means and their errors are NaN unless it has `converged`."""

    rules: Rules
    mean_lines: float
    std_error: float
    mean_points: float
    points_std_error: float
    doubt: str | None  # why it has not converged
    method: str  # plain games, or splitting by some measure
    at_least: float  # the 95% lower bound on the mean that the plain games alone support
    plain_pieces: int
    plain_losses: int
    pieces: int
    seconds: float

    @property
    def converged(self) -> bool:
        return self.doubt is None

    def summary(self) -> dict[str, Any]:
        return {"converged": self.converged, **dataclasses.asdict(self)}

    def __str__(self) -> str:
        if self.converged:
            score = format_scores(self.rules, self.mean_lines, self.std_error, self.mean_points, self.points_std_error)
            found = f"An estimated {score}, by {self.method}"
        else:
            found = f"Not converged, so there is no estimate: {self.doubt}. Allow more pieces, or another measure"
        plain = f"{self.plain_pieces:,} pieces of plain games, with {self.plain_losses:,} lost"
        return f"{found} ({self.rules})\n{plain}, alone show a mean of at least {self.at_least:,.0f} (95%)"
