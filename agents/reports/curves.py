"""Learning curves: their CSV files, and their means over replications."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from agents.scoring import rulebook
from agents.scoring.statistics import format_score, standard_error
from regression.errors import Refusal
from regression.storage import write_csv
from regression.tables.format import DEFAULT_FORMAT, TableFormat
from tetris_gym import Rules
from tetris_gym.keys.rules import KeyRules

if TYPE_CHECKING:
    import pandas as pd


class Point(NamedTuple):
    """One checkpoint of one replication."""

    replication: int
    iteration: int
    calls: float
    seconds: float
    mean_lines: float
    nominal_calls: float
    capped_games: int = 0
    estimated: int = 0  # 1 if the score is an estimate
    unconverged: int = 0  # 1 if that did not converge, so that the score is its lower bound
    mean_points: float = math.nan  # where the rules have a scoring

    @property
    def is_lower_bound(self) -> bool:
        return bool(self.capped_games or self.unconverged)


class Checkpoint(NamedTuple):
    """Means over the replications."""

    iteration: int
    calls: float
    seconds: float
    mean_lines: float
    nominal_calls: float
    std_error: float
    is_lower_bound: bool

    @property
    def score(self) -> str:
        return format_score(self.mean_lines, self.std_error, self.is_lower_bound)


@dataclass(frozen=True)
class Curve:
    points: Sequence[Point]
    rules: Rules | None  # None where a user's file does not say
    keys: KeyRules | None = None  # if the games were by key presses

    def __post_init__(self) -> None:
        """Runs that stopped early may be the worst or the best, so a mean over the others would mislead."""
        reached: dict[int, set[int]] = {}
        for point in self.points:
            reached.setdefault(point.replication, set()).add(point.iteration)
        every = set().union(*reached.values())
        gaps = [
            f"replication {replication} lacks iteration {min(every - own)}"
            for replication, own in sorted(reached.items())
            if own != every
        ]
        if gaps:
            listed = ", ".join(gaps[:5]) + (f", and {len(gaps) - 5} more are incomplete" if len(gaps) > 5 else "")
            raise Refusal(f"all replications need the same iterations, but {listed}: finish or remove them")

    def checkpoints(self) -> list[Checkpoint]:
        groups: dict[int, list[Point]] = {}
        for point in self.points:
            groups.setdefault(point.iteration, []).append(point)
        checkpoints = []
        for iteration, points in sorted(groups.items()):
            _, _, calls, seconds, mean_lines, nominal_calls, *_ = np.mean(points, 0).tolist()
            error = standard_error([point.mean_lines for point in points])
            is_bound = any(point.is_lower_bound for point in points)
            checkpoints.append(Checkpoint(iteration, calls, seconds, mean_lines, nominal_calls, error, is_bound))
        return checkpoints

    @property
    def label(self) -> str:
        return "" if self.rules is None else rulebook.label(self.rules, self.keys)

    @property
    def has_estimates(self) -> bool:
        return any(point.estimated for point in self.points)

    def finals(self) -> dict[int, Point]:
        """The last checkpoint of each replication."""
        return {point.replication: point for point in sorted(self.points)}

    def final_points(self) -> tuple[float, float]:
        """The mean over the replications and its standard error; NaN where there is no score in points."""
        scores = [point.mean_points for point in self.finals().values()]
        return float(np.mean(scores)), standard_error(scores)

    def save(self, path: str | os.PathLike[str]) -> None:
        has_points = not any(math.isnan(point.mean_points) for point in self.points)
        names = [name for name in Point._fields if has_points or name != "mean_points"]
        rows = ([*(getattr(point, name) for name in names), self.label] for point in self.points)
        write_csv(path, (*names, "rules"), rows)


def read_curve(
    path: str | os.PathLike[str], rules: Rules, format: TableFormat = DEFAULT_FORMAT, keys: KeyRules | None = None
) -> Curve:
    """Read a user's curve, or that of a folder which `train` wrote. If it states its rules, they must be these."""
    from regression.tables.reading import read_table

    path = Path(path, "curve.csv") if Path(path).is_dir() else path
    required, optional = Point._fields[:5], Point._fields[5:]
    frame = read_table(path, required, others=True, numbers=required, format=format)
    extra = {str(name).lower().replace(" ", "_"): name for name in frame.columns[5:]}
    stated = {"".join(str(cell).lower().split()) for cell in frame[extra["rules"]].dropna()} if "rules" in extra else ()
    label = rulebook.label(rules, keys)
    if other := set(stated) - {"".join(label.lower().split())}:
        raise Refusal(f"{path} was measured under other rules ({other.pop():.200}), not under these ({label})")

    names = [*required, *(name for name in optional if name in extra)]
    numbers = read_table(path, names, numbers=True, complete=True, format=format)
    try:
        return Curve(_points(numbers.set_axis(names, axis=1)), rules if stated else None, keys)
    except Refusal as error:
        raise Refusal(f"{path}: {error}") from None


def _points(numbers: "pd.DataFrame") -> list[Point]:
    if numbers.empty:
        raise Refusal("it has no rows")
    counts = [name for name in numbers if Point.__annotations__[name] is int]
    for name, column in numbers.drop(columns="mean_points", errors="ignore").items():  # points may be negative
        wrong = column[~column.between(0, 1e18) | ((column % 1 != 0) & (name in counts))]
        if len(wrong):
            kind = "a whole number" if name in counts else "a number"
            cell = f"row {wrong.index[0]}, column {name!r}"
            raise Refusal(f"{cell} is {wrong.iloc[0]:g}, but must be {kind} from 0 to 1e18")
    repeats = numbers.index[numbers.duplicated(["replication", "iteration"])]
    if len(repeats):
        raise Refusal(f"row {repeats[0]} repeats an earlier row's replication and iteration")
    rows = numbers.astype(dict.fromkeys(counts, int)).to_dict("records")
    return [Point(**{"nominal_calls": row["calls"], **row}) for row in rows]
