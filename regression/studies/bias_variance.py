"""Theorem 1 of the supplement: the squared bias and the variance of the weights, when X'X = I.

STEW shrinks toward equal weights as ridge shrinks toward zero. The first limit has less squared bias, by p times
the squared mean weight, and more variance, by that of the noise. (The supplement has p times that variance.)
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regression.replications.folder import ResultsFolder
from regression.seeding import seed_sequence
from regression.solvers.least_squares import Array, StackedProblems
from regression.solvers.quadratic import ridge_path, stew_path
from regression.storage import save_figure, write_csv
from regression.studies.charts import COLOURS, add_legend, panels
from regression.studies.priors import Prior

DRAWS = 2000
# An infinite penalty gives the two models of the theorem: equal weights, and zero.
ALPHAS = np.append(np.geomspace(1e-3, 1e3, 25), np.inf)
COLUMNS = ("prior", "method", "alpha", "bias_squared", "variance", "theory_bias_squared", "theory_variance")


class ErrorParts(NamedTuple):
    bias_squared: Array  # at each of `ALPHAS`
    variance: Array


def simulate(weights: Array, rng: np.random.Generator) -> dict[str, ErrorParts]:
    """Fit many targets with unit noise on one orthonormal design."""
    p = len(weights)
    X = np.linalg.qr(rng.normal(size=(2 * p, p))).Q
    targets = X @ weights + rng.normal(size=(DRAWS, 2 * p))
    # The draws differ only in X'y. The other fields broadcast, so X'X is decomposed once.
    draws = replace(StackedProblems.of_rows(X, targets[0], standardize=False, fit_intercept=False), xy=targets @ X)
    splits = {}
    for method, (_, fits) in {"STEW": stew_path(draws, ALPHAS, np.ones(p)), "ridge": ridge_path(draws, ALPHAS)}.items():
        variance = fits.var(axis=0, ddof=1).sum(axis=1)
        splits[method] = ErrorParts(np.sum((fits.mean(axis=0) - weights) ** 2, axis=1), variance)
    return splits


def theory(weights: Array) -> dict[str, ErrorParts]:
    p = len(weights)
    stew, ridge = 1 / (1 + p * ALPHAS), 1 / (1 + ALPHAS)  # the share of each shrunken component that is kept
    return {
        "STEW": ErrorParts((1 - stew) ** 2 * p * weights.var(), 1 + (p - 1) * stew**2),
        "ridge": ErrorParts((1 - ridge) ** 2 * (weights @ weights), p * ridge**2),
    }


def write(priors: Sequence[Prior], features: int, seed: int, folder: ResultsFolder) -> None:
    """The table and figure, for one draw of weights from each prior."""
    figure, axes = panels(list(map(str, priors)), "alpha", "error of the weights")
    rows, names = [], {}
    for prior, panel in zip(priors, axes, strict=True):
        rng = np.random.default_rng(seed_sequence(seed, f"study bias and variance {prior}"))
        weights = prior.draw(rng, features)
        exact = theory(weights)
        for method, split in simulate(weights, rng).items():
            rows += [(str(prior), method, *row) for row in zip(ALPHAS, *split, *exact[method], strict=True)]
            for part, style, curve in zip(
                ("bias²", "variance", "sum"), ("--", ":", "-"), (*split, sum(split)), strict=True
            ):
                names[f"{method}: {part}"] = panel.plot(ALPHAS, curve, style, color=COLOURS[method])
        panel.set_yscale("log")
        panel.set_ylim(bottom=0.1)
    add_legend(figure, list(names))
    write_csv(folder.file("bias_variance.csv"), COLUMNS, rows)
    save_figure(folder.file("bias_variance.png"), figure)
