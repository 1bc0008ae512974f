"""Regularization paths of STEW and of total variation in several orders: Figure 8 of the supplement."""

from functools import partial
from typing import Any, TypedDict

import numpy as np

from regression.errors import Refusal
from regression.estimators import STEW, TotalVariation
from regression.seeding import seed_sequence
from regression.storage import converted, save_figure, write_csv
from regression.studies.charts import add_legend, panels
from regression.studies.datasets import DataSet
from regression.studies.real import PreparedData, prepare, with_todays_digests
from regression.studies.repetitions import Study, StudyRun

FIXED_MODELS = ("STEW, q = 1", "STEW, q = 2", "total variation, least-squares order")
MAX_PANELS = 12
MAX_NAMED_LINES = 20
REVISION = 1


class Trace(TypedDict):
    model: str
    alphas: list[float]
    weights: list[list[float]]


def trace(data: PreparedData, seed: int, index: int) -> dict[str, Any]:
    """The directed weights along the path of one of `FIXED_MODELS`, or after those of a random order."""
    directions = "correlation"  # as in the paper
    least_squares = STEW(alpha=0, directions=directions).fit(data.X, data.y)
    model: STEW | TotalVariation
    if index < 2:
        model = STEW(q=index + 1, directions=directions)
    elif index == 2:
        order = np.argsort(least_squares.coef_ * least_squares.directions_, kind="stable")
        model = TotalVariation(order=order, directions=directions)
    else:
        rng = np.random.default_rng(seed_sequence(seed, "study paths", index))
        model = TotalVariation(order=rng.permutation(data.X.shape[1]), directions=directions)
    alphas, coefs, _ = model.path(data.X, data.y)
    fixed = len(FIXED_MODELS)
    name = FIXED_MODELS[index] if index < fixed else f"total variation, random order {index - fixed + 1}"
    return {"model": name, "alphas": alphas, "weights": coefs * least_squares.directions_}


def study(data: DataSet, run: StudyRun) -> None:
    """Write the table and the figure. Each repetition is one more random order."""
    settings = {"study": "paths", "data": {data.name: data.digest()}}

    def check(result: dict[str, Any]) -> None:
        path = converted(result, Trace)
        if [len(weights) for weights in path["weights"]] != [len(data.predictors)] * len(path["alphas"]):
            raise Refusal(f"it must hold {len(data.predictors)} weights for each alpha")

    plan = Study(settings, REVISION, ("paths.csv", "figure8.png"), check, partial(with_todays_digests, [data]))
    with run.results(partial(trace, prepare(data), run.seed), plan, extra=len(FIXED_MODELS)) as (paths, folder):
        rows = (
            (path["model"], alpha, *cell)
            for path in paths
            for alpha, weights in zip(path["alphas"], path["weights"], strict=True)
            for cell in zip(data.predictors, weights, strict=True)
        )
        write_csv(folder.file("paths.csv"), ("model", "alpha", "predictor", "weight"), rows)
        titles = [path["model"] for path in paths[:MAX_PANELS]]
        figure, axes = panels(titles, "alpha", "weight of the directed, standardized predictor")
        figure.suptitle(data.name, parse_math=False)
        for panel, path in zip(axes, paths, strict=False):
            for index, weights in enumerate(np.transpose(path["weights"])):
                panel.plot(path["alphas"], weights, "-" if index < 10 else "--", linewidth=1.2)
        if len(data.predictors) <= MAX_NAMED_LINES:
            add_legend(figure, data.predictors)
        save_figure(folder.file("figure8.png"), figure)
