"""The assignment carried out: its four tables, their heat maps, and its questions answered from the results."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import sem

from regression.replications.folder import ResultsFolder
from regression.solvers.least_squares import Array
from regression.storage import save_figure, write_atomic, write_csv
from regression.two_group import grids
from regression.two_group.cases import Cases

LABELLED_CELLS = 12  # along a side of a heat map
TABLES = {
    "ridge_cv_errors": "Cross-validation error",
    "ridge_test_errors": "Ridge's test error",
    "bayes_log_marginal_likelihood": "Log marginal likelihood",
    "bayes_test_errors": "Bayesian test error",
}


@dataclass(frozen=True)
class Grids:
    lambdas: Sequence[float]
    omega0: float
    omegas: Sequence[float]
    sigmas: Sequence[float]

    def axes(self, table: str) -> dict[str, Sequence[float]]:
        if table.startswith("ridge"):
            return {"lambda1": self.lambdas, "lambda2": self.lambdas}
        return {"omega1": self.omegas, "omega2": self.omegas, "sigma": self.sigmas}


class Selection(NamedTuple):
    """A point of a grid, chosen without the test cases, and how it did on them."""

    place: tuple[int, ...]
    setting: str
    penalties: Array
    predictions: Array
    errors: Array  # squared, for each test case


class Analysis:
    def __init__(self, cases: Cases, settings: Grids) -> None:
        self.cases, self.settings = cases, settings
        training, test, priors = cases[:3], cases[3:], (settings.omega0, settings.omegas, settings.sigmas)
        cv = grids.ridge_cv_errors(*training, settings.lambdas)
        evidence = grids.bayes_log_marginal_likelihood(*training, *priors)
        ridge = grids.ridge_test_errors(*training, settings.lambdas, *test)
        self.tables = dict(
            zip(TABLES, (cv, ridge, evidence, grids.bayes_test_errors(*training, *priors, *test)), strict=True)
        )
        self._model = grids.two_groups(*training)
        self.ridge, self.ridge_single = self._choose("ridge", cv), self._choose("ridge", _diagonal(cv))
        self.bayes, self.bayes_single = self._choose("bayes", -evidence), self._choose("bayes", _diagonal(-evidence))
        self.unpenalized = self._score((), "λ1 = λ2 = 0", np.zeros((1, 2)))

    def _choose(self, method: str, losses: Array) -> Selection:
        place = tuple(map(int, np.unravel_index(losses.argmin(), losses.shape)))
        point = np.array([[axis[i] for axis, i in zip(self.settings.axes(method).values(), place, strict=True)]], float)
        if method == "ridge":
            return self._score(place, "λ1 = {:g}, λ2 = {:g}".format(*point[0]), point)
        setting = "ω1 = {:g}, ω2 = {:g}, σ = {:g}".format(*point[0])
        return self._score(place, setting, *grids.as_penalties(self.settings.omega0, point))

    def _score(
        self, place: tuple[int, ...], setting: str, penalties: Array, on_intercept: Array | float = 0.0
    ) -> Selection:
        coef, intercept = self._model.in_original_units(self._model.fit(penalties, on_intercept).weights[0])
        predictions = self.cases.X_test @ coef + intercept
        return Selection(place, setting, penalties[0], predictions, (predictions - self.cases.y_test) ** 2)


def write_results(data: Mapping[str, Cases], settings: Grids, out: Path, generated: bool, fresh: bool = False) -> str:
    """Write the tables, the heat maps and the report to `out`, and give the report's text."""
    digest = hashlib.sha256(b"".join(np.asarray(part).tobytes() for cases in data.values() for part in cases))
    recorded = {"command": "two-group", "data": digest.hexdigest()[:16], **asdict(settings)}
    folder = ResultsFolder(out, recorded, fresh=fresh)
    analyses = {name: Analysis(cases, settings) for name, cases in data.items()}
    report = _report(analyses, generated)
    with folder.held():
        for table in TABLES:
            axes = settings.axes(table)
            rows = (
                (name, *point, value)
                for name, analysis in analyses.items()
                for point, value in zip(product(*axes.values()), analysis.tables[table].flat, strict=True)
            )
            quantity = "mean_squared_error" if table.endswith("errors") else "log_marginal_likelihood"
            write_csv(folder.file(f"{table}.csv"), ["data", *axes, quantity], rows)
        for name, analysis in analyses.items():
            save_figure(folder.file(f"heat_maps_{name}.png"), _heat_maps(name, analysis))
        write_atomic(folder.file("report.md"), report.encode())
    return report


def _diagonal(losses: Array) -> Array:
    """The losses with every point ruled out at which the two groups are treated differently."""
    return np.where(np.eye(len(losses), dtype=bool), losses.T, np.inf).T


def _report(analyses: Mapping[str, Analysis], generated: bool) -> str:
    lines = ["# Two groups of inputs", ""]
    if generated:
        lines += ["These data are generated stand-ins with the shapes of the assignment's. They are not its data.", ""]
    lines += [
        "Every setting is chosen on the training cases alone. A difference in test error comes with its standard",
        "error over the test cases, and counts as clear beyond two of them. Other training cases could reverse it.",
    ]
    for name, analysis in analyses.items():
        lines += ["", f"## {name}", "", *_section(analysis)]
    if len(analyses) > 1:
        lines += ["", "## Do the data sets differ?", ""]
        for name, each in analyses.items():
            evidence = each.tables["bayes_log_marginal_likelihood"]
            gain = evidence[each.bayes.place] - evidence[each.bayes_single.place]
            lines.append(
                f"- {name}: marginal likelihood shrinks {_leaning(each.bayes)}. A second group raises its "
                f"logarithm by {gain:.2f}, and the test error is {_versus(each.bayes, each.bayes_single)}."
            )
    return "\n".join(lines) + "\n"


def _section(a: Analysis) -> list[str]:
    n, p = a.cases.X.shape
    choices = {
        "Cross-validation, two groups": a.ridge,
        "Cross-validation, one group": a.ridge_single,
        "Marginal likelihood, two groups": a.bayes,
        "Marginal likelihood, one group": a.bayes_single,
        "No regularization": a.unpenalized,
    }
    gap = np.sqrt(np.mean((a.ridge.predictions - a.bayes.predictions) ** 2))
    alike = _leaning(a.ridge) == _leaning(a.bayes)
    lines = [
        f"{n} training cases, {len(a.cases.y_test)} test cases, and {a.cases.p1} + {p - a.cases.p1} inputs.",
        "",
        f"| {'Method':31} | {'Setting':30} | Test error |",
        f"|{'-' * 33}|{'-' * 32}|-----------:|",
        *(f"| {label:31} | {each.setting:30} | {each.errors.mean():10.4g} |" for label, each in choices.items()),
        "",
        f"**Do the methods agree?** They {'agree' if alike else 'disagree'} about the groups: cross-validation shrinks "
        f"{_leaning(a.ridge)}, and marginal likelihood {_leaning(a.bayes)}, with priors that amount to penalties of "
        f"{a.bayes.penalties[0]:.3g} and {a.bayes.penalties[1]:.3g}. Their predictions differ by {gap:.3g} (root mean "
        f"square), where the responses have a standard deviation of {a.cases.y_test.std():.3g}. Beside "
        f"cross-validation's, the test error of marginal likelihood is {_versus(a.bayes, a.ridge)}.",
        "",
        f"**Do they beat no regularization?** The test error is {_versus(a.ridge, a.unpenalized)} with "
        f"cross-validation, and {_versus(a.bayes, a.unpenalized)} with marginal likelihood.",
        "",
        f"**Do two groups beat one?** The test error is {_versus(a.ridge, a.ridge_single)} with cross-validation, and "
        f"{_versus(a.bayes, a.bayes_single)} with marginal likelihood.",
        "",
        f"With hindsight, the least test errors on the grids are {a.tables['ridge_test_errors'].min():.4g} for ridge "
        f"and {a.tables['bayes_test_errors'].min():.4g} for the Bayesian model.",
    ]
    edges = [
        name
        for method, choice in (("ridge", a.ridge), ("bayes", a.bayes))
        for (name, axis), i in zip(a.settings.axes(method).items(), choice.place, strict=True)
        if axis[i] in (min(axis), max(axis)) and axis[i]
    ]
    return lines + (
        [f"At the end of its grid, so that a wider one may do better: {', '.join(edges)}."] if edges else []
    )


def _leaning(chosen: Selection) -> str:
    first, second = chosen.penalties
    return "both groups alike" if first == second else f"group {1 if first > second else 2} more"


def _versus(chosen: Selection, other: Selection) -> str:
    gaps = chosen.errors - other.errors
    if not gaps.any():
        return "the same"
    mean, error = gaps.mean(), sem(gaps)
    verdict = "not clearly different" if abs(mean) <= 2 * error else "lower" if mean < 0 else "higher"
    return f"{verdict} ({mean:+.3g} ± {error:.2g})"


def _heat_maps(name: str, analysis: Analysis) -> Figure:
    figure = Figure(figsize=(11, 10), dpi=90, layout="constrained")
    figure.suptitle(f"{name}: brighter is better, and the frame marks the choice made on the training cases")
    for axes, (table, title) in zip(figure.subplots(2, 2).flat, TABLES.items(), strict=True):
        values, place, symbol = analysis.tables[table], analysis.ridge.place, "λ"
        if values.ndim == 3:
            place, symbol = analysis.bayes.place, "ω"
            values, title = values[:, :, place[2]], f"{title} at σ = {analysis.settings.sigmas[place[2]]:g}"
        losses = values if table.endswith("errors") else -values
        # A few very poor settings would wash out the differences among the good ones.
        image = axes.imshow(losses, cmap="viridis_r", vmax=np.quantile(losses, 0.85), origin="lower")
        ticks = range(0, len(values), math.ceil(len(values) / LABELLED_CELLS))
        labels = [f"{next(iter(analysis.settings.axes(table).values()))[i]:g}" for i in ticks]
        axes.set(title=title, xlabel=f"{symbol}2", ylabel=f"{symbol}1")
        axes.set(xticks=ticks, xticklabels=labels, yticks=ticks, yticklabels=labels)
        axes.plot(place[1] + np.array([-1, 1, 1, -1, -1]) / 2, place[0] + np.array([-1, -1, 1, 1, -1]) / 2, "r")
        if len(values) <= LABELLED_CELLS:
            for (row, column), value in np.ndenumerate(values):
                colour = "white" if image.norm(losses[row, column]) > 0.5 else "black"
                axes.text(column, row, f"{value:.3g}", ha="center", va="center", color=colour, size=8)
    return figure
