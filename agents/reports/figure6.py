"""Figure 6 of the supplement: M-learning and CBMPI on small budgets, under the default rules and the authors'."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from agents.comparison import Comparison, compare
from agents.learner import Learner
from agents.learners.cbmpi import CBMPI
from agents.learners.m_learning import MLearning
from agents.reports.plots import draw_curves
from regression.replications.folder import ResultsFolder
from regression.storage import save_figure
from regression.terminal import print_table, printable
from tetris_gym import Rules

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GAMES = 10
RULES = {"default": Rules(), "authors": Rules(randomizer="bag", overflow="after_clear")}
# Differences are measured from the first.
AGENTS: dict[str, Learner] = {
    "Equal weights": MLearning(penalty="equal-weights"),
    "STEW": MLearning(penalty="stew"),
    "Ridge": MLearning(penalty="ridge"),
    "Non-negative": MLearning(penalty="nonnegative"),
    "No penalty": MLearning(penalty="none"),
    "CBMPI, N = 124": CBMPI(states=124, iterations=30, heights="uniform"),
    "CBMPI, N = 13": CBMPI(states=13, iterations=30, heights="uniform"),
}


def reproduce(
    *,
    out: Path,
    replications: int = 100,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    fresh: bool = False,
) -> None:
    """Reproduce Figure 6 of the supplement, under the default rules and the authors'.

    Args:
        out: The folder for the results. The same command again does only what is missing.
        replications: Independent runs of each agent.
        seed: Every random stream derives from it.
        jobs: Cores to use, by default all. Scores do not depend on it.
        scheduler: The address of a Dask scheduler to run on.
        fresh: Remove the results in the folder, and start again.
    """
    comparisons = {}
    folder = ResultsFolder(out, {"figure": 6, "seed": seed}, fresh=fresh)
    folder.check_free(["figure6.png"])
    with folder.held():
        for name, rules in RULES.items():
            comparisons[name] = compare(
                AGENTS,
                out / name,
                rules=rules,
                games=GAMES,
                score="games",
                seed=seed,
                replications=replications,
                jobs=jobs,
                scheduler=scheduler,
                fresh=fresh,
            )
            _print_curves(comparisons[name])
        save_figure(folder.file("figure6.png"), _plot(comparisons))
    print(f"Results are in {printable(out)}")


def _print_curves(comparison: Comparison) -> None:
    scores = {
        label: {at.iteration: at.score for at in curve.checkpoints()} for label, curve in comparison.curves.items()
    }
    iterations = sorted(set().union(*scores.values()))
    rows = ((iteration, *(column.get(iteration, "") for column in scores.values())) for iteration in iterations)
    print_table(f"Mean lines and standard errors ({comparison.rules})", ("iteration", *scores), rows)
    for note in comparison.notes():
        print(printable(note))


def _plot(comparisons: Mapping[str, Comparison]) -> "Figure":
    """A row for each set of rules: against the budget, as the supplement has it, and against the calls made."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 8), dpi=90, layout="constrained")
    for row, comparison in zip(figure.subplots(len(comparisons), 2), comparisons.values(), strict=True):
        for axes, against in zip(row, ("nominal_calls", "calls"), strict=True):
            draw_curves(axes, comparison.curves, against, log=False)
            axes.set_title(str(comparison.rules))
            handles = axes.get_legend().legend_handles
            axes.get_legend().remove()
    figure.legend(handles, list(AGENTS), loc="outside upper center", ncols=len(AGENTS), frameon=False)
    return figure
