"""Draw the README's picture: M-learning with STEW, with its rival penalties, and equal weights.

python scripts/plot_m_learning.py --out m_learning.png
"""

from pathlib import Path

import cyclopts
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from agents import Comparison, Learner, Policy, compare, load_policy
from agents.learners.m_learning import MLearning
from agents.reports.plots import draw_curves

# The paper's preset tunes each penalty's strength as it learns. The other fixes it, so ridge gets one tuned for itself.
PANELS = {
    "paper": {
        "STEW": MLearning(),
        "Ridge": MLearning(penalty="ridge"),
        "No penalty": MLearning(penalty="none"),
    },
    "efficient": {
        "STEW": MLearning(preset="efficient", iterations=50),
        "Ridge": MLearning(preset="efficient", iterations=50, penalty="ridge", alpha=40),
        "No penalty": MLearning(preset="efficient", iterations=50, penalty="none"),
    },
}
TITLES = {"paper": "With the paper's settings", "efficient": "With this project's efficient settings"}


def draw(axes: Axes, result: Comparison, title: str) -> None:
    draw_curves(axes, result.curves, "calls", result.references, log=False)
    axes.set_title(title, loc="left")
    axes.set(xscale="log", xlabel="Pieces simulated while learning", ylabel="Mean lines cleared in a game")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))


def main(*, out: Path, replications: int = 100, games: int = 50, seed: int = 404, jobs: int | None = None) -> None:
    figure = Figure(figsize=(9, 3.9), dpi=140, layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, (preset, learners) in zip((left, right), PANELS.items(), strict=True):
        agents: dict[str, Learner | Policy] = {**learners, "Equal weights, no learning": load_policy("equal-weights")}
        result = compare(agents, replications=replications, games=games, seed=seed, jobs=jobs)
        print(result.to_markdown())
        draw(axes, result, TITLES[preset])
    right.label_outer()
    right.get_legend().remove()
    figure.savefig(out)
    print(f"The picture is {out}")


if __name__ == "__main__":
    cyclopts.run(main)
