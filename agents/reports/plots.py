"""Plots of learning curves, and of fixed policies' scores."""

import textwrap
from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from agents.reports.curves import Checkpoint, Curve
from regression.errors import Refusal

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

AXIS_LABELS = {
    "calls": "Calls to the generative model",
    "nominal_calls": "Nominal calls to the generative model",
    "seconds": "Seconds of training",
}
_DASHES = ("--", ":", "-.", (0, (8, 2, 1, 2, 1, 2)))
_LONG_TITLE = 34  # characters of the rules


def draw_curves(
    axes: "Axes",
    curves: Mapping[str, Curve],
    against: str,
    references: Mapping[str, Curve] | None = None,
    log: bool | None = None,
) -> None:
    """Mean scores with bands of one standard error, against `calls`, `nominal_calls` or `seconds`.

    `references` are level lines. Without any curve there is no effort to plot against, so they are dots side by side.
    The scores have a log axis if `log` says so, or else where they span two decades.
    """
    from matplotlib.ticker import StrMethodFormatter

    if against not in AXIS_LABELS:
        raise Refusal(f"against must be one of {', '.join(AXIS_LABELS)}, not {against!r}")
    references = references or {}
    if curves:
        _draw_lines(axes, curves, against, references)
    else:
        _draw_dots(axes, references)

    every = [*curves.values(), *references.values()]
    _scale_scores(axes, np.array([at.mean_lines for curve in every for at in curve.checkpoints()]), log)
    estimated = any(curve.has_estimates for curve in every)
    axes.set_ylabel("Mean lines cleared, estimated" if estimated else "Mean lines cleared")
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.15g}"))
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def _draw_lines(axes: "Axes", curves: Mapping[str, Curve], against: str, references: Mapping[str, Curve]) -> None:
    legend = [_draw_curve(axes, label, curve, against) for label, curve in curves.items()]
    legend += [_draw_level(axes, *reference, dashes) for reference, dashes in zip(references.items(), cycle(_DASHES))]
    _scale_efforts(axes, np.array([getattr(at, against) for curve in curves.values() for at in curve.checkpoints()]))
    axes.set_xlabel(AXIS_LABELS[against])
    for text in axes.legend(*zip(*legend, strict=True), frameon=False, fontsize="small").get_texts():
        text.set_parse_math(False)


def _draw_dots(axes: "Axes", policies: Mapping[str, Curve]) -> None:
    names = []
    for place, (label, curve) in enumerate(policies.items()):
        level = curve.checkpoints()[-1]
        marker, fill = ("^", "none") if level.is_lower_bound else ("o", "C0")
        axes.errorbar(
            place, level.mean_lines, level.std_error, color="C0", capsize=4, marker=marker, markerfacecolor=fill
        )
        names.append(_level_name(label, level))
    axes.set_xticks(range(len(names)), names, parse_math=False, rotation=20, ha="right", rotation_mode="anchor")
    axes.set_xlim(-0.5, len(names) - 0.5)


def _draw_curve(axes: "Axes", label: str, curve: Curve, against: str) -> tuple[Any, str]:
    table = dict(zip(Checkpoint._fields, np.transpose(curve.checkpoints()), strict=True))
    x, mean, error = table[against], table["mean_lines"], table["std_error"]
    bound = table["is_lower_bound"] > 0
    (line,) = axes.plot(x, mean, marker="o", markersize=3.5, markevery=~bound)
    axes.plot(x[bound], mean[bound], "^", color=line.get_color(), markerfacecolor="none")
    axes.fill_between(x, (mean - error).clip(0), mean + error, color=line.get_color(), alpha=0.18, linewidth=0)
    return line, f"{label} (triangles: lower bounds)" if bound.any() else label


def _draw_level(axes: "Axes", label: str, curve: Curve, dashes: Any) -> tuple[Any, str]:
    level = curve.checkpoints()[-1]
    line = axes.axhline(level.mean_lines, color="0.3", linestyle=dashes, linewidth=1.1)
    if level.std_error > 0:
        low, high = max(level.mean_lines - level.std_error, 0), level.mean_lines + level.std_error
        axes.axhspan(low, high, color="0.3", alpha=0.1, linewidth=0)
    return line, _level_name(label, level)


def _level_name(label: str, level: Checkpoint) -> str:
    return f"{label} (a lower bound)" if level.is_lower_bound else label


def _scale_efforts(axes: "Axes", efforts: NDArray[np.float64]) -> None:
    least_positive = efforts.min(where=efforts > 0, initial=np.inf)
    if efforts.max(initial=0) > 30 * least_positive:
        if efforts.min() > 0:
            axes.set_xscale("log")
        else:
            axes.set_xscale("symlog", linthresh=least_positive)


def _scale_scores(axes: "Axes", scores: NDArray[np.float64], log: bool | None) -> None:
    """A policy may clear no line at all, so a log axis is linear below 1."""
    top = max(axes.dataLim.ymax, scores.max(), 1)
    if not (scores.max() >= 100 * max(scores.min(), 1) if log is None else log):
        axes.set_ylim(0, 1.05 * top)
    elif scores.min() >= 1:
        axes.set(yscale="log", ylim=(scores.min() / 2, 2 * top))
    else:
        axes.set_yscale("symlog", linthresh=1, linscale=0.4)
        axes.set_ylim(0, 2 * top)


def plot_curves(
    curves: Mapping[str, Curve],
    against: str,
    rules: str,
    references: Mapping[str, Curve] | None = None,
    log: bool | None = None,
) -> "Figure":
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 4.6), dpi=110, layout="constrained")
    title = "Mean and standard error over replications"
    title += f" ({rules})" if len(rules) <= _LONG_TITLE else "\n" + textwrap.fill(f"({rules})", 2 * _LONG_TITLE)
    axes = figure.add_subplot(title=title)
    draw_curves(axes, curves, against, references, log)
    return figure
