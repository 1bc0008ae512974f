"""Learning curves: their CSV files, their means over replications, and their plots."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from agents.evaluation import standard_error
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

    def save(self, path: str | os.PathLike[str], rules: Rules) -> None:
        write_csv(path, (*Point._fields, "rules"), ((*point, str(rules)) for point in self.points))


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
        extent.append((x.min(), x.max(), mean[-1]))
    first, last, final = np.transpose(extent)
    if last.max() > 30 * first.min() > 0:
        axes.set_xscale("log")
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
