"""Learning curves on simulated data, whose true weights come from a prior: Figure 7 of the supplement and others."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from regression.errors import Refusal
from regression.methods import compared_in
from regression.rivals import fit_methods
from regression.seeding import seed_sequence
from regression.solvers.least_squares import Array
from regression.solvers.tuning import Folds
from regression.storage import save_figure, write_csv
from regression.studies import SIZES, bias_variance
from regression.studies.charts import learning_curves
from regression.studies.priors import Prior
from regression.studies.repetitions import SUMMARY_COLUMNS, Study, StudyRun, by_method, check_curves, summary

FIGURE_7 = Prior("U", 0, 50)
MAX_FEATURES = 1000
REVISION = 3
METHODS = compared_in("simulation")
REPORTS = ("mse.csv", "curves.png", "figure7.png", "bias_variance.csv", "bias_variance.png")


def repeat(priors: Sequence[Prior], features: int, seed: int, repetition: int) -> dict[str, Any]:
    """Test MSE of one repetition, as [prior][method][training size]. Every direction is taken to be +1."""
    result: dict[str, Any] = {}
    for prior in priors:
        rng = np.random.default_rng(seed_sequence(seed, f"study simulation {prior}", repetition))
        weights, X = prior.draw(rng, features), rng.normal(size=(SIZES[-1], features))
        y = X @ weights + rng.normal(size=len(X))
        # Large weights make the noise a tiny share of y's variance, and the lasso must still resolve it.
        tolerance = float(np.clip(1e-3 / (1 + weights @ weights), 1e-8, 1e-4))
        errors = result.setdefault(str(prior), {})
        for n in SIZES:
            folds = Folds(X[:n], y[:n], standardize=False)
            (fits,) = fit_methods(folds, METHODS, [np.ones(features)], tolerance=tolerance)
            for method, tuned in fits.items():
                coef, intercept = tuned.fit
                # With independent standard normal predictors and noise, this is the error on an endless test set.
                errors.setdefault(method, []).append(float(np.sum((coef - weights) ** 2) + intercept**2 + 1))
    return result


def study(priors: Sequence[Prior], features: int, run: StudyRun) -> dict[str, dict[str, Array]]:
    """Write the tables and figures. Gives the mean test MSE, as [prior][method][training size]."""
    if not priors or not 2 <= features <= MAX_FEATURES:
        raise Refusal(f"the simulation needs a prior, and from 2 to {MAX_FEATURES} features")
    priors = list(dict.fromkeys(priors))
    names = list(map(str, priors))
    settings = {"study": "simulation", "sizes": SIZES, "priors": names, "features": features}

    def check(result: dict[str, Any]) -> None:
        for name in names:
            check_curves(result.get(name), METHODS, len(SIZES))

    task = partial(repeat, priors, features, run.seed)
    with run.results(task, Study(settings, REVISION, REPORTS, check)) as (results, folder):
        errors = {name: by_method([result[name] for result in results]) for name in names}
        rows = [(name, *row) for name in names for row in summary(errors[name])]
        write_csv(folder.file("mse.csv"), ("prior", *SUMMARY_COLUMNS), rows)
        means = {name: {method: table.mean(axis=0) for method, table in errors[name].items()} for name in names}
        draw = partial(learning_curves, y_label="mean test MSE", log=True)
        save_figure(folder.file("curves.png"), draw(means))
        if FIGURE_7 in priors:
            save_figure(folder.file("figure7.png"), draw({str(FIGURE_7): means[str(FIGURE_7)]}))
        bias_variance.write(priors, features, run.seed, folder)
    return means
