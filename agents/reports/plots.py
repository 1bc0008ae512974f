"""Plots of learning curves."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from agents.reports.curves import Checkpoint, Curve
from tetris_gym import Rules

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

AXIS_LABELS = {
    "calls": "Calls to the generative model",
    "nominal_calls": "Nominal calls to the generative model",
    "seconds": "Seconds of training",
}


def draw_curves(axes: "Axes", curves: Mapping[str, Curve], against: str) -> None:
    """Mean scores with bands of one standard error, against `calls`, `nominal_calls` or `seconds`."""
    from matplotlib.ticker import StrMethodFormatter

    handles, labels, finals = [], [], []
    efforts: list[float] = []
    for label, curve in curves.items():
        table = dict(zip(Checkpoint._fields, np.transpose(curve.checkpoints()), strict=True))
        x, mean, error = table[against], table["mean_lines"], table["std_error"]
        bound = table["is_lower_bound"] > 0
        (line,) = axes.plot(x, mean, marker="o", markersize=3.5, markevery=~bound)
        axes.plot(x[bound], mean[bound], "^", color=line.get_color(), markerfacecolor="none")
        labels.append(f"{label} (triangles: lower bounds)" if bound.any() else label)
        axes.fill_between(x, (mean - error).clip(0), mean + error, color=line.get_color(), alpha=0.18, linewidth=0)
        handles.append(line)
        efforts.extend(x)
        finals.append(mean[-1])
    estimated = any(curve.has_estimates for curve in curves.values())
    _choose_scales(axes, np.array(efforts), np.array(finals), estimated)
    axes.set(xlabel=AXIS_LABELS[against], ylabel="Mean lines cleared, estimated" if estimated else "Mean lines cleared")
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.12g}"))
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    for text in axes.legend(handles, labels, frameon=False, fontsize="small").get_texts():
        text.set_parse_math(False)


def _choose_scales(axes: "Axes", efforts: NDArray[np.float64], finals: NDArray[np.float64], estimated: bool) -> None:
    """Logarithmic where the calls or seconds span decades, and for estimates or a score that dwarfs the others."""
    least_positive = efforts.min(where=efforts > 0, initial=np.inf)
    if efforts.max() > 30 * least_positive:
        if efforts.min() > 0:
            axes.set_xscale("log")
        else:
            axes.set_xscale("symlog", linthresh=least_positive)
    if estimated or finals.max() > 8 * max(np.median(finals), 2_000):
        axes.set_yscale("symlog", linthresh=10)
        axes.set_ylim(top=2 * axes.dataLim.ymax)


def plot_curves(curves: Mapping[str, Curve], against: str, rules: Rules) -> "Figure":
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 4.6), dpi=110, layout="constrained")
    axes = figure.add_subplot(title=f"Mean and standard error over replications ({rules})")
    draw_curves(axes, curves, against)
    return figure
