"""Learning curves: their CSV files, their means over replications, and their plots."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from agents.evaluation import standard_error
from regression.errors import Refusal
from regression.storage import write_csv
from tetris_gym import Rules

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

AXIS_LABELS = {
    "calls": "Calls to the generative model",
    "nominal_calls": "Nominal calls to the generative model",
    "seconds": "Seconds of training",
}


class Point(NamedTuple):
    """One checkpoint of one replication."""

    replication: int
    iteration: int
    calls: float
    seconds: float
    mean_lines: float
    nominal_calls: float
    capped_games: int = 0


class Checkpoint(NamedTuple):
    """Means over the replications."""

    iteration: int
    calls: float
    seconds: float
    mean_lines: float
    nominal_calls: float
    std_error: float


@dataclass(frozen=True)
class Curve:
    points: Sequence[Point]
    rules: Rules | None  # None where a user's file does not say

    def checkpoints(self) -> list[Checkpoint]:
        groups: dict[int, list[Point]] = {}
        for point in self.points:
            groups.setdefault(point.iteration, []).append(point)
        return [
            Checkpoint._make([at, *np.mean(points, 0)[2:6].tolist(), standard_error([p.mean_lines for p in points])])
            for at, points in sorted(groups.items())
        ]

    def finals(self) -> dict[int, Point]:
        """The last checkpoint of each replication."""
        return {point.replication: point for point in sorted(self.points)}

    def save(self, path: str | os.PathLike[str]) -> None:
        write_csv(path, (*Point._fields, "rules"), ((*point, self.rules or "") for point in self.points))


def read_curve(path: str | os.PathLike[str], rules: Rules) -> Curve:
    """Read a curve.csv, ours or a user's. If it has a column of rules, they must be these."""
    from regression.tables import read_table

    required, optional = Point._fields[:5], Point._fields[5:]
    frame = read_table(path, required, others=True, numbers=required)
    extra = {str(name).lower().replace(" ", "_"): name for name in frame.columns[5:]}
    stated = {"".join(str(cell).lower().split()) for cell in frame[extra["rules"]].dropna()} if "rules" in extra else ()
    if other := set(stated) - {str(rules).replace(" ", "")}:
        raise Refusal(f"{path} was measured under other rules ({other.pop():.80}), not under these ({rules})")

    names = [*required, *(name for name in optional if name in extra)]
    numbers = read_table(path, names, numbers=True, complete=True)
    if numbers.empty:
        raise Refusal(f"{path} has no rows")
    wrong = (numbers < 0) | (numbers > 1e18)
    wrong.iloc[:, :2] |= numbers.iloc[:, :2] % 1 != 0
    for row, column in np.argwhere(wrong.to_numpy())[:1].tolist():
        cell = f"row {numbers.index[row]}, column {names[column]!r} is {numbers.iat[row, column]:g}"
        raise Refusal(f"{path}: {cell}, but must be {'a whole number ' * (column < 2)}from 0 to 1e18")
    for row in numbers.index[numbers.iloc[:, :2].duplicated()][:1]:
        raise Refusal(f"{path}: row {row} repeats an earlier row's replication and iteration")
    points = []
    for row in numbers.to_numpy().tolist():
        cells = {"nominal_calls": row[2], "capped_games": 0, **dict(zip(names, row, strict=True))}
        points.append(Point(**cells | {name: int(cells[name]) for name in (*required[:2], "capped_games")}))
    return Curve(points, rules if stated else None)


def draw_curves(axes: "Axes", curves: Mapping[str, Curve], against: str) -> None:
    """Mean scores with bands of one standard error, against `calls`, `nominal_calls` or `seconds`."""
    from matplotlib.ticker import StrMethodFormatter

    handles, extent = [], []
    for curve in curves.values():
        table = dict(zip(Checkpoint._fields, np.transpose(curve.checkpoints()), strict=True))
        x, mean, error = table[against], table["mean_lines"], table["std_error"]
        (line,) = axes.plot(x, mean, marker="o", markersize=3.5)
        axes.fill_between(x, (mean - error).clip(0), mean + error, color=line.get_color(), alpha=0.18, linewidth=0)
        handles.append(line)
        extent.append((x.min(), x.min(where=x > 0, initial=np.inf), x.max(), mean[-1]))
    first, first_positive, last, final = np.transpose(extent)
    if last.max() > 30 * first_positive.min():
        axes.set_xscale("log") if first.min() > 0 else axes.set_xscale("symlog", linthresh=first_positive.min())
    if final.max() > 8 * max(np.median(final), 2_000):
        axes.set_yscale("symlog", linthresh=10)
    axes.set(xlabel=AXIS_LABELS[against], ylabel="Mean lines cleared")
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    for label in axes.legend(handles, list(curves), frameon=False, fontsize="small").get_texts():
        label.set_parse_math(False)


def plot_curves(curves: Mapping[str, Curve], against: str, rules: Rules) -> "Figure":
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 4.6), dpi=110, layout="constrained")
    axes = figure.add_subplot(title=f"Mean and standard error over replications ({rules})")
    draw_curves(axes, curves, against)
    return figure
