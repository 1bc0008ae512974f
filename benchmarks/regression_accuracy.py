"""What Bayesian and logistic STEW gain, and how often the intervals cover: python -m benchmarks.regression_accuracy

The rows are split as in `stew-regression study real`, whose figures for the same seed these extend.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cyclopts
import numpy as np
from sklearn.base import BaseEstimator
from threadpoolctl import threadpool_limits

from regression import STEWCV, BayesianSTEW, LogisticSTEWCV
from regression.solvers.least_squares import Array, Rows
from regression.studies import real
from regression.studies.datasets import load_data_set
from regression.studies.sources import SOURCES

SIZES = (10, 20, 30, 50, 100, 200)
CHOSE_THE_PRIOR = sorted(SOURCES)[::2]  # the other six played no part in it
BOOTSTRAPS = 200


def direction_cases(known: Array, rng: np.random.Generator) -> dict[str, Array]:
    p = len(known)
    places = rng.permutation(p)
    return {
        "none": np.zeros(p),
        "half known": known * (places < p / 2),
        "all known": known,
        "a quarter wrong": known * np.where(places < round(p / 4), -1, 1),
        "random": rng.choice([-1.0, 1.0], p),
    }


def linear_scores(
    data: real.PreparedData, train: Rows, test: Rows, cases: dict[str, Array]
) -> Iterator[tuple[str, str, float]]:
    X, y, X_test, y_test = data.X[train], data.y[train], data.X[test], data.y[test]
    models: dict[str, BaseEstimator] = {
        "ridge, cross-validated": STEWCV(directions=cases["none"], standardize=False),
        "`STEWCV`, all known": STEWCV(directions=cases["all known"], standardize=False),
        **{f"`BayesianSTEW`, {name}": BayesianSTEW(signs, standardize=False) for name, signs in cases.items()},
    }
    for name, model in models.items():
        yield "Median RMSE", name, np.sqrt(np.mean((model.fit(X, y).predict(X_test) - y_test) ** 2))
    for name in ("none", "all known", "a quarter wrong"):
        for standardize in (True, False):
            low, high = BayesianSTEW(cases[name], standardize).fit(X, y).predict_interval(X_test).T
            yield (
                "Mean coverage of 95% intervals",
                f"{name}, {standardize=}",
                np.mean((low <= y_test) & (y_test <= high)),
            )


def logistic_scores(
    data: real.PreparedData, train: Rows, test: Rows, cases: dict[str, Array]
) -> Iterator[tuple[str, str, float]]:
    above = data.y > np.median(data.y)
    for name, directions in {"none": None, "learned": "auto", "all known": cases["all known"]}.items():
        loss = np.log(2)  # of a guess, where the training rows have one class
        if above[train].any() and not above[train].all():
            model = LogisticSTEWCV(directions).fit(data.X[train], above[train])
            loss = -model.predict_log_proba(data.X[test])[np.arange(len(test)), above[test].astype(int)].mean()
        yield "Median log-loss", f"`LogisticSTEWCV`, {name}", loss


def main(data_dir: Path | None = None, *, repetitions: int = 200, seed: int = 0, logistic: bool = False) -> None:
    """Print the tables, for all twelve data sets and for each half.

    Args:
        data_dir: A folder of the data sets. Without one they are downloaded, which needs the `data` extra.
        repetitions: Random splits of each data set.
        seed: Of the splits, and of which directions are unknown or wrong.
        logistic: Predict whether the target is above its median.
    """
    score = logistic_scores if logistic else linear_scores
    names = sorted(SOURCES)
    zeros = partial(np.zeros, (len(names), repetitions, len(SIZES)))
    tables: defaultdict[str, defaultdict[str, Array]] = defaultdict(lambda: defaultdict(zeros))
    with threadpool_limits(1):
        for place, name in enumerate(names):
            data = real.prepare(load_data_set(name, data_dir))
            for repetition in range(repetitions):
                cases = direction_cases(data.directions, np.random.default_rng([seed, place, repetition]))
                test, training_sets = real.split(data, seed, repetition)
                for column, size in enumerate(SIZES):
                    for measure, method, value in score(data, training_sets[-1][:size], test, cases):
                        tables[measure][method][place, repetition, column] = value
    chose = np.isin(names, CHOSE_THE_PRIOR)
    for measure, methods in tables.items():
        for title, sets in {"all twelve": chose | ~chose, "the prior's six": chose, "the other six": ~chose}.items():
            print_table(measure, title, {method: values[sets] for method, values in methods.items()})


def print_table(measure: str, title: str, methods: dict[str, Array]) -> None:
    """Each method has values as (data sets, repetitions, sizes)."""
    print(f"| {measure}, {title} | {' | '.join(map(str, SIZES))} | largest standard error | data sets' range |")
    print("|---" * (len(SIZES) + 3) + "|")
    middle, rng = np.median if measure.startswith("Median") else np.mean, np.random.default_rng(0)
    for method, values in methods.items():
        draws = rng.integers(values.shape[1], size=(BOOTSTRAPS, values.shape[1]))
        error = middle(values[:, draws], axis=2).mean(axis=0).std(axis=0).max()
        by_set = middle(values, axis=1)
        cells = " | ".join(f"{cell:.4f}" for cell in [*by_set.mean(axis=0), error])
        print(f"| {method} | {cells} | {by_set.min():.3f} to {by_set.max():.3f} |")
    print()


if __name__ == "__main__":
    cyclopts.run(main)
