"""Pictures of a fit to a user's table. Weights are drawn per standard deviation, so that columns can be compared."""

from collections.abc import Sequence
from pathlib import Path
from textwrap import shorten

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from regression.errors import Refusal
from regression.solvers.least_squares import Array, Rows
from regression.terminal import printable

SUFFIXES = (".png", ".svg", ".pdf")
MAX_WEIGHTS, MAX_NAMED_PATHS, MAX_PATHS = 40, 20, 200
LONGEST_NAME = 40


def check_plot_file(path: Path, others: Sequence[Path | None]) -> None:
    if path.resolve() in [other.resolve() for other in others if other is not None]:
        raise Refusal(f"--plot needs a file of its own, and {path} is the table or the model")
    if path.suffix.lower() not in SUFFIXES or path.is_dir():
        raise Refusal(f"--plot must be a file that ends in {', '.join(SUFFIXES)}, not {path}")


def plot_weights(title: str, unit: str, names: Sequence[str], weights: Array, intervals: Array | None) -> Figure:
    """A dot for each weight, with any interval. One without ends is dotted."""
    shown = np.sort(_largest(weights, MAX_WEIGHTS))
    figure, axes = _figure(title, len(shown), len(names), height=1.6 + 0.28 * len(shown))
    rows = np.arange(len(shown))
    axes.axvline(0, color="0.6", linewidth=0.8)
    if intervals is not None:
        finite = np.isfinite(intervals[shown]).all(axis=1)
        axes.hlines(rows[finite], *intervals[shown[finite]].T, color="#0072B2")
        for row in rows[~finite]:
            axes.axhline(row, color="#0072B2", linestyle=":")
    axes.plot(weights[shown], rows, "o", color="#0072B2")
    axes.set_yticks(rows, [_label(names[place]) for place in shown], parse_math=False)
    axes.set_ylim(len(shown) - 0.4, -0.6)
    axes.set_xlabel(_axis_label(unit) + ("" if intervals is None else ", with 95% intervals"), parse_math=False)
    return figure


def plot_path(title: str, unit: str, names: Sequence[str], alphas: Array, weights: Array, alpha: float) -> Figure:
    """A line for each column of the (L, p) weights, and one at the fit's alpha."""
    shown = _largest(weights[np.abs(alphas - alpha).argmin()], MAX_PATHS)
    figure, axes = _figure(title, len(shown), len(names), height=5)
    axes.axhline(0, color="0.6", linewidth=0.8)
    lines = []
    for rank, place in enumerate(shown[:MAX_NAMED_PATHS]):
        lines += axes.plot(alphas, weights[:, place], "-" if rank < 10 else "--", linewidth=1.4)
    if len(shown) > MAX_NAMED_PATHS:
        axes.plot(alphas, weights[:, shown[MAX_NAMED_PATHS:]], color="0.8", linewidth=0.6, zorder=1)
    labels = [_label(names[place]) for place in shown[:MAX_NAMED_PATHS]]
    if alpha > 0:
        lines.append(axes.axvline(alpha, color="black", linestyle=":"))
        labels.append("this fit")
    axes.set_xscale("log")
    axes.set_xlabel("alpha")
    axes.set_ylabel(_axis_label(unit), parse_math=False)
    for text in figure.legend(lines, labels, loc="outside right center", frameon=False).get_texts():
        text.set_parse_math(False)
    return figure


def _largest(weights: Array, most: int) -> Rows:
    return np.argsort(-np.abs(weights), kind="stable")[:most]


def _figure(title: str, shown: int, columns: int, height: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(8, height), layout="constrained")
    axes = figure.add_subplot()
    part = "" if shown == columns else f"\nthe {shown} largest of {columns:,} weights"
    axes.set_title(shorten(printable(title), 2 * LONGEST_NAME) + part, parse_math=False, fontsize="medium")
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _label(name: str) -> str:
    text = printable(name)
    return text if len(text) <= LONGEST_NAME else f"{text[: LONGEST_NAME // 2 - 1]}…{text[-LONGEST_NAME // 2 :]}"


def _axis_label(unit: str) -> str:
    return f"change in {_label(unit)} per standard deviation"
