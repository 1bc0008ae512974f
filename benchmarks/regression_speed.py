"""Times the estimators and the real-data study on one core, beside scikit-learn, and glum if it is installed."""

import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from statistics import median
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import BayesianRidge, ElasticNetCV, LassoCV, LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

from regression import (
    STEW,
    STEWCV,
    BayesianSTEW,
    ConditionalLogit,
    EqualWeights,
    LogisticSTEW,
    LogisticSTEWCV,
    TotalVariation,
    two_group,
)
from regression.solvers.lasso import MIXINGS
from regression.solvers.least_squares import Array
from regression.solvers.penalty import stew_matrix
from regression.studies import real
from regression.studies.datasets import load_data_set

Row = tuple[str, str, float, str, float | None, str]

SHAPES = [(10, 11), (1000, 11), (100_000, 11), (1_000_000, 50), (200, 5000)]


def rows(turns: int, tiny: bool = False) -> Iterator[Row]:
    """(group, what, value, unit, how many times as fast as the yardstick or None, the yardstick's name).

    With `tiny`, every part runs at a size that only shows that it works.
    """
    tuned = (_against_lasso_cv, _against_glum, _study)
    for part in (*tuned, _estimators, _many_columns, _bayesian, _logistic, _two_groups, _choices):
        with threadpool_limits(1), warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            measured = list(part(turns, tiny))
        yield from measured


def _problem(n: int, p: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    return X, X @ rng.uniform(-1, 2, p) + rng.normal(size=n)


def _milliseconds(job: Callable[[], object], turns: int = 1) -> float:
    """The median over turns, each of as many calls as fill 20 ms."""
    times = []
    for _ in range(turns):
        calls, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < 0.02 or not calls:
            job()
            calls += 1
        times.append(1e3 * elapsed / calls)
    return median(times)


def _against_lasso_cv(turns: int, tiny: bool) -> Iterator[Row]:
    for n in (20,) if tiny else (20, 100, 2000):
        data = _problem(n, 11)
        yardstick = _milliseconds(partial(LassoCV(cv=10).fit, *data), turns)
        for model in (STEWCV(), STEWCV(q=1)):
            ours = _milliseconds(partial(model.fit, *data), turns)
            yield "Cross-validation", f"{model}, {n:,} x 11", ours, "ms", yardstick / ours, "LassoCV(cv=10)"


def _against_glum(turns: int, tiny: bool) -> Iterator[Row]:
    if find_spec("glum") is not None:
        for n, p in [(100, 3)] if tiny else [(100, 11), (2000, 11), (2000, 50), (50_000, 11)]:
            yield _beside_glum(n, p, False, turns)
            yield _beside_glum(n, p, True, turns)


def _beside_glum(n: int, p: int, logistic: bool, turns: int) -> Row:
    """The same model, folds and grid of 100, which is checked by the held-out losses."""
    from glum import GeneralizedLinearRegressorCV

    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    y = X @ rng.uniform(0, 2, p) / p**0.5 + rng.logistic(size=n)
    y = (y > 0) * 1.0 if logistic else y
    options = {"directions": np.ones(p), "standardize": False, "cv": KFold(10)}
    ours = LogisticSTEWCV(common_ridge=0, **options) if logistic else STEWCV(**options)
    ours.set_params(alphas=ours.fit(X, y).alphas_)
    # glum minimizes half the mean deviance plus alpha b'Pb / 2. A deviance is a squared error, or twice a log-loss.
    to_deviance = 2 if logistic else 1
    theirs = GeneralizedLinearRegressorCV(
        family="binomial" if logistic else "normal",
        l1_ratio=0,
        P2=stew_matrix(p),
        alphas=to_deviance * ours.alphas_[::-1] / (0.9 * n),
        cv=KFold(10),
        check_input=False,  # rounding can make it take P for indefinite
    )
    yardstick = _milliseconds(partial(theirs.fit, X, y), turns)
    losses = ours.log_loss_path_ if logistic else ours.mse_path_
    np.testing.assert_allclose(theirs.deviance_path_.mean(axis=(0, 1))[::-1], to_deviance * losses.mean(axis=1), 2e-3)
    taken = _milliseconds(partial(ours.fit, X, y), turns)
    return "Cross-validation", f"{type(ours).__name__}, {n:,} x {p}", taken, "ms", yardstick / taken, "glum"


def _study(turns: int, tiny: bool) -> Iterator[Row]:
    """Each turn takes a training set of another size. The plain loop fits only the rivals; ours, STEW too."""
    data = real.prepare(load_data_set("diabetes"))
    grid = np.geomspace(1e-3, 1e5, 3 if tiny else 100)
    ours, ridges, lassos = np.zeros((3, turns))
    for turn in range(turns):
        test, training_sets = real.split(data, 0, turn)
        train = training_sets[(2 * turn + 1) % len(training_sets)]
        X, y, k = data.X[train], data.y[train], min(2 if tiny else 10, len(train))
        ours[turn] = _milliseconds(partial(real.score, data, train, test))
        for directions in (data.directions, np.sign(np.corrcoef(y, X.T)[0, 1:])):
            ridge = RidgeCV(grid, cv=k, scoring="neg_mean_squared_error")
            ridges[turn] += _milliseconds(partial(ridge.fit, X * directions, y))
            for model in (LassoCV(cv=k), ElasticNetCV(l1_ratio=[*MIXINGS, 1], cv=k), LassoCV(cv=k, positive=True)):
                lassos[turn] += _milliseconds(partial(model.fit, X * directions, y))
    for name, plain in {"the plain scikit-learn loop": ridges + lassos, "that loop without RidgeCV": lassos}.items():
        yield "Study", "study real, one training set of Diabetes", median(ours), "ms", median(plain / ours), name


def _two_groups(turns: int, tiny: bool) -> Iterator[Row]:
    for n in (10,) if tiny else (10, 1000, 100_000, 1_000_000):
        data, groups = _problem(n, 12), np.arange(12) // 6
        ridge = _milliseconds(partial(two_group.GroupRidgeCV(groups).fit, *data), turns)
        yield "Two groups", f"GroupRidgeCV, {n:,} x 12", ridge, "ms", None, ""
        ours, theirs = two_group.GroupBayesianRidge(groups), BayesianRidge()
        for what, job in {"": _fit, ", and predict with return_std": _fit_and_predict_with_spread}.items():
            taken, yardstick = (_milliseconds(partial(job, model, *data), turns) for model in (ours, theirs))
            name = f"GroupBayesianRidge, {n:,} x 12{what}"
            yield "Two groups", name, taken, "ms", yardstick / taken, "BayesianRidge (one group)"


def _fit(model: Any, X: Array, y: Array) -> None:
    model.fit(X, y)


def _fit_and_predict_with_spread(model: Any, X: Array, y: Array) -> None:
    model.fit(X, y).predict(X, return_std=True)


def _estimators(turns: int, tiny: bool) -> Iterator[Row]:
    for n, p in SHAPES[:1] if tiny else SHAPES:
        X, y = _problem(n, p)
        yardstick = _milliseconds(partial(Ridge().fit, X, y), turns)
        for model in (STEW(), STEW(q=1), TotalVariation(), EqualWeights()):
            ours = _milliseconds(partial(model.fit, X, y), turns)
            yield "Estimators", f"{model}, {n:,} x {p:,}", ours, "ms", yardstick / ours, "Ridge"
        # On the widest data one turn with q = 1 would take as long as the rest of this benchmark.
        for tuned in (STEWCV(),) if p > 1000 else (STEWCV(), STEWCV(q=1)):
            yield (
                "Estimators",
                f"{tuned}, {n:,} x {p:,}",
                _milliseconds(partial(tuned.fit, X, y), turns),
                "ms",
                None,
                "",
            )
        if tiny or X.size >= 10**6:
            for name, each in {"STEWCV()": STEWCV(), "BayesianSTEW, all known": BayesianSTEW(np.ones(p))}.items():
                tracemalloc.start()
                each.fit(X, y)
                peak = tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
                yield "Estimators", f"{name}, {n:,} x {p:,}: peak extra memory", peak / X.nbytes, "x the data", None, ""


def _bayesian(turns: int, tiny: bool) -> Iterator[Row]:
    for n, p in SHAPES[:1] if tiny else SHAPES:
        X, y = _problem(n, p)
        yardstick = _milliseconds(partial(STEWCV().fit, X, y), turns)
        for known, directions in {"none": None, "all": np.ones(p)}.items():
            ours = _milliseconds(partial(BayesianSTEW(directions).fit, X, y), turns)
            yield "Estimators", f"BayesianSTEW, {known} known, {n:,} x {p:,}", ours, "ms", yardstick / ours, "STEWCV"


def _logistic(turns: int, tiny: bool) -> Iterator[Row]:
    """With no known direction, ours is a ridge. Each peer's name says how far its weights are from ours."""
    peers = {
        "newton-cholesky": LogisticRegression(C=0.5, solver="newton-cholesky"),
        "lbfgs": LogisticRegression(C=0.5),
        "lbfgs at tol=1e-8": LogisticRegression(C=0.5, tol=1e-8),
    }
    for n, p in [(40, 3)] if tiny else [(40, 11), (30_000, 25), (2000, 200), (1500, 400)]:
        X, y = _problem(n, p)
        X /= X.std(axis=0)  # so that the penalties are the same
        outcomes = y / y.std() + np.random.default_rng(1).logistic(scale=0.5, size=n) > 0
        model = LogisticSTEW()
        ours = _milliseconds(partial(model.fit, X, outcomes), turns)
        for solver, peer in peers.items():
            yardstick = _milliseconds(partial(peer.fit, X, outcomes), turns)
            name = f"LogisticRegression, {solver}, off by {abs(peer.coef_[0] - model.coef_).max():.0e}"
            yield "Estimators", f"LogisticSTEW(), {n:,} x {p}", ours, "ms", yardstick / ours, name


def _many_columns(turns: int, tiny: bool) -> Iterator[Row]:
    n, p = (40, 3) if tiny else (1500, 400)
    X, y = _problem(n, p)
    thin = sparse.random_array((60 * n, p), density=0.01, format="csr", rng=0)
    cases: list[tuple[str, Any, Any, tuple[Any, Array]]] = [
        ("", STEW(), Ridge(), (X, y)),
        (", sparse with 1% filled", STEW(), Ridge(tol=1e-10), (thin, thin @ X[0] + np.resize(y, 60 * n))),
        ("", two_group.GroupBayesianRidge(), BayesianRidge(), _problem(p, p * 3 // 4)),
    ]
    for kind, model, peer, data in cases:
        ours, yardstick = (_milliseconds(partial(each.fit, *data), turns) for each in (model, peer))
        shape = data[0].shape
        yield "Estimators", f"{model}, {shape[0]:,} x {shape[1]}{kind}", ours, "ms", yardstick / ours, str(peer)
    # RidgeCV refits for each fold and penalty, so it gets a tenth of our grid, and one turn.
    n, p = (20, 70) if tiny else SHAPES[-1]
    wide = _problem(n, p)
    yardstick = _milliseconds(partial(RidgeCV(np.geomspace(1, 1e6, 10), cv=10).fit, *wide))
    ours = _milliseconds(partial(STEWCV().fit, *wide), turns)
    name = "RidgeCV(cv=10) with only 10 penalties"
    yield "Cross-validation", f"STEWCV(), {n} x {p:,}", ours, "ms", yardstick / ours, name


def _choices(turns: int, tiny: bool) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    for n in (100,) if tiny else (1000, 100_000, 1_000_000):
        X = rng.normal(size=(n, 8))
        utilities = (X @ rng.uniform(0, 1, 8) + rng.gumbel(size=n)).reshape(-1, 10)
        chosen = (utilities == utilities.max(axis=1, keepdims=True)).ravel()
        ours = _milliseconds(partial(ConditionalLogit().fit, X, chosen, groups=np.arange(n) // 10), turns)
        yield "Choices", f"ConditionalLogit(), {n:,} x 8, in sets of 10", ours, "ms", None, ""
