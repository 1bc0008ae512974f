"""The look that the studies' figures share."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from regression.methods import BAYESIAN, METHODS
from regression.solvers.least_squares import Array
from regression.studies import SIZES

COLOURS = {method.name: method.colour for method in METHODS}
LINES = {method.name: method.line for method in METHODS}


def panels(titles: Sequence[str], x_label: str, y_label: str) -> tuple[Figure, list[Axes]]:
    columns = min(len(titles), 3 if len(titles) in (5, 6, 9) else 4)
    rows = math.ceil(len(titles) / columns)
    figure = Figure(figsize=(max(3 * columns, 4.5) + 2.7, max(2.5 * rows, 3.4) + 0.4), layout="constrained")
    axes = [figure.add_subplot(rows, columns, place + 1) for place in range(len(titles))]
    for panel, title in zip(axes, titles, strict=True):
        panel.set_title(title, parse_math=False, fontsize="medium")
        panel.set_xscale("log")
        panel.spines[["top", "right"]].set_visible(False)
    figure.supxlabel(x_label, fontsize="medium")
    figure.supylabel(y_label, fontsize="medium")
    return figure, axes


def add_legend(figure: Figure, names: Sequence[str]) -> None:
    """Name the lines of the first panel."""
    legend = figure.legend(figure.axes[0].lines, names, loc="outside right center", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)


def learning_curves(curves: Mapping[str, Mapping[str, Array]], y_label: str, log: bool = False) -> Figure:
    """A panel for each title in `curves`, which holds [title][method][training size]."""
    figure, axes = panels(list(curves), "training rows", y_label)
    for panel, methods in zip(axes, curves.values(), strict=True):
        for method, errors in methods.items():
            width, layer = (2.2, 3) if method in ("STEW", BAYESIAN.name) else (1.2, 2)
            panel.plot(
                SIZES[: len(errors)], errors, "." + LINES[method], color=COLOURS[method], linewidth=width, zorder=layer
            )
        ticks = [size for size in (5, 10, 20, 50, 100, 200) if size in SIZES[: len(errors)]]
        panel.set_xticks(ticks, list(map(str, ticks)))
        panel.set_xticks(np.array([]), minor=True)
        if log:
            panel.set_yscale("log")
    add_legend(figure, list(next(iter(curves.values()))))
    return figure
