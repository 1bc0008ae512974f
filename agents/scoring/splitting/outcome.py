"""What `estimate` found."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from agents.scoring.statistics import format_scores
from tetris_gym import Rules


@dataclass(frozen=True)
class Estimate:
    """What `estimate` found. The means and their errors are NaN unless it has `converged`.

    Attributes:
        rules: Those that the games were played by.
        mean_lines: The estimated mean lines of a whole game.
        std_error: The standard error of `mean_lines`.
        mean_points: The estimated mean points of a whole game.
        points_std_error: The standard error of `mean_points`.
        doubt: Why it has not converged, or None.
        method: Whether the answer is from plain games or from splitting, and by which measure of danger.
        at_least: The 95% lower bound on the mean that the plain games alone support.
        plain_pieces: The pieces placed in plain games, which are never split.
        plain_losses: How many plain games were lost.
        pieces: The pieces placed in all.
        seconds: The time that it took.
    """

    rules: Rules
    mean_lines: float
    std_error: float
    mean_points: float
    points_std_error: float
    doubt: str | None
    method: str
    at_least: float
    plain_pieces: int
    plain_losses: int
    pieces: int
    seconds: float

    @property
    def converged(self) -> bool:
        """Whether it reached the precision, and passed its checks."""
        return self.doubt is None

    def summary(self) -> dict[str, Any]:
        """Sum up the estimate.

        Returns:
            `converged` and the fields by name, as `stew-tetris estimate --json` prints them.
        """
        return {"converged": self.converged, **dataclasses.asdict(self)}

    def __str__(self) -> str:
        if self.converged:
            score = format_scores(self.rules, self.mean_lines, self.std_error, self.mean_points, self.points_std_error)
            found = f"An estimated {score}, by {self.method}"
        else:
            found = f"Not converged, so there is no estimate: {self.doubt}. Allow more pieces, or another measure"
        plain = f"{self.plain_pieces:,} pieces of plain games, with {self.plain_losses:,} lost"
        return f"{found} ({self.rules})\n{plain}, alone show a mean of at least {self.at_least:,.0f} (95%)"
