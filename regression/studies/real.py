"""Learning curves on real data sets: Figures 9 and 10 of the supplement, and their averages."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from regression.errors import Refusal
from regression.methods import BAYESIAN, compared_in
from regression.rivals import fit_methods, impute_means
from regression.seeding import seed_sequence
from regression.solvers.lasso import lasso_directions
from regression.solvers.least_squares import Array, StackedProblems
from regression.solvers.tuning import Folds, Rows
from regression.storage import converted, save_figure, write_csv
from regression.studies import SIZES
from regression.studies.charts import learning_curves
from regression.studies.datasets import DataSet, digest_of_bits
from regression.studies.repetitions import SUMMARY_COLUMNS, Study, StudyRun, by_method, check_curves, summary

FIGURES = {
    "lasso": ("figure9.png", "Directions from a lasso on all rows"),
    "correlation": ("figure10.png", "Directions from the training rows"),
}
TEST_SHARE = 0.1
REVISION = 3
METHODS = compared_in("real")
# Bayesian STEW takes no directions from the training rows, so in Figure 10 it stands only once.
SHOWN = {"lasso": METHODS, "correlation": [method for method in METHODS if method is not BAYESIAN]}
REPORTS = ("rmse.csv", "averages.csv", "averages.png", "figure9.png", "figure10.png")


class PreparedData(NamedTuple):
    name: str
    X: Array
    y: Array
    directions: Array


def prepare(data: DataSet) -> PreparedData:
    """As in the paper: impute, standardize and find the lasso's directions on all rows, the test rows included."""
    if len(data.y) <= SIZES[0]:
        raise Refusal(f"{data.name} has {len(data.y)} rows, and the study needs at least {SIZES[0] + 1}")
    table = np.column_stack([impute_means(data.X), data.y])
    whole = StackedProblems.of_rows(table, data.y, standardize=True, fit_intercept=True)
    if whole.scale[0, -1] == 0:
        raise Refusal(f"the target of {data.name} is constant")
    table = (table - whole.centre[0, :-1]) * whole.scale[0]
    X, y = table[:, :-1].copy(), table[:, -1].copy()
    return PreparedData(data.name, X, y, lasso_directions(X, y))


def split(data: PreparedData, seed: int, repetition: int) -> tuple[Rows, list[Rows]]:
    """The test rows, and the growing training sets that the other rows suffice for."""
    order = np.random.default_rng(seed_sequence(seed, f"study real {data.name}", repetition)).permutation(len(data.y))
    test, rest = np.split(order, [max(round(TEST_SHARE * len(order)), 1)])
    return test, [rest[:size] for size in SIZES if size <= len(rest)]


def score(data: PreparedData, train: Rows, test: Rows) -> dict[str, dict[str, float]]:
    """Test RMSE for one training set, as [directions][method]."""
    X, y = data.X[test], data.y[test]
    folds = Folds(data.X[train], data.y[train], standardize=False)
    errors = {}
    for source, fits in zip(FIGURES, fit_methods(folds, METHODS, [data.directions, None]), strict=True):
        residuals = {name: X @ tuned.fit.coef + tuned.fit.intercept - y for name, tuned in fits.items()}
        errors[source] = {method.name: np.sqrt(np.mean(residuals[method.name] ** 2)) for method in SHOWN[source]}
    return errors


def repeat(data_sets: Sequence[PreparedData], seed: int, repetition: int) -> dict[str, Any]:
    """Test RMSE of one repetition, as [data set][directions][method][training size]."""
    result = {}
    for data in data_sets:
        test, training_sets = split(data, seed, repetition)
        scores = [score(data, train, test) for train in training_sets]
        result[data.name] = {
            source: {method: [entry[source][method] for entry in scores] for method in methods}
            for source, methods in scores[0].items()
        }
    return result


def study(data_sets: Sequence[DataSet], run: StudyRun) -> dict[str, dict[str, Array]]:
    """Write the tables and figures. Gives the median RMSE, averaged over data sets, as [title][method][size]."""
    names = [data.name for data in data_sets]
    if not names or len(set(names)) < len(names):
        raise Refusal(f"the study needs one or more data sets with different names, not {names}")
    prepared = [prepare(data) for data in data_sets]
    sizes = {data.name: len(split(data, run.seed, 0)[1]) for data in prepared}
    settings = {"study": "real", "sizes": SIZES, "data": {data.name: data.digest() for data in data_sets}}

    def check(result: dict[str, Any]) -> None:
        for name in names:
            by_source = converted(result.get(name), dict[str, Any])
            for source in FIGURES:
                check_curves(by_source.get(source), SHOWN[source], sizes[name])

    rows, averages = [], {}
    plan = Study(settings, REVISION, REPORTS, check, partial(with_todays_digests, data_sets))
    with run.results(partial(repeat, prepared, run.seed), plan) as (results, folder):
        for source, (file, _) in FIGURES.items():
            errors = {name: by_method([result[name][source] for result in results]) for name in names}
            rows += [(source, name, *row) for name in names for row in summary(errors[name])]
            medians = {name: {method: np.median(e, axis=0) for method, e in errors[name].items()} for name in names}
            save_figure(folder.file(file), learning_curves(medians, "median test RMSE"))
            averages[source] = _average(list(medians.values()))
        write_csv(folder.file("rmse.csv"), ("directions", "data_set", *SUMMARY_COLUMNS), rows)
        write_csv(
            folder.file("averages.csv"),
            ("directions", "method", "n", "rmse"),
            [
                (source, method, *point)
                for source, curves in averages.items()
                for method, curve in curves.items()
                for point in zip(SIZES, curve, strict=False)
            ],
        )
        titled = {title: averages[source] for source, (_, title) in FIGURES.items()}
        save_figure(folder.file("averages.png"), learning_curves(titled, "median test RMSE, mean of the data sets"))
    return titled


def with_todays_digests(data_sets: Sequence[DataSet], settings: dict[str, Any]) -> dict[str, Any]:
    """Version 1 of a study's settings has digests of the very bits, in which missing values can differ."""
    stored = converted(settings.get("data", {}), dict[str, str])
    todays = {digest_of_bits(data.X, data.y): data.digest() for data in data_sets}
    return settings | {"data": {name: todays.get(digest, digest) for name, digest in stored.items()}}


def _average(data_sets: list[dict[str, Array]]) -> dict[str, Array]:
    """The mean curves, at the training sizes that every data set reaches."""
    sizes = min(len(curves["STEW"]) for curves in data_sets)
    return {method: np.mean([curves[method][:sizes] for curves in data_sets], axis=0) for method in data_sets[0]}
