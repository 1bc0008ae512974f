import numpy as np
import pytest
from numpy.testing import assert_allclose
from regression_cases import random_problem
from sklearn.impute import SimpleImputer
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline

from regression import STEWCV, BayesianSTEW, EqualWeights, rivals
from regression.methods import compared_in
from regression.rivals import cross_validated_errors, fit_methods, impute_means
from regression.solvers.folds import assign_folds
from regression.solvers.quadratic import ridge_path
from regression.solvers.tuning import Folds


@pytest.mark.parametrize(("weights", "twin"), [(np.ones(12), "ridge"), (5 * np.eye(12)[0], "lasso")])
def test_the_elastic_net_spans_ridge_and_the_lasso(weights, twin):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(20, 12))
    (fits,) = fit_methods(Folds(X, X @ weights + rng.normal(size=20)), compared_in("real"), [None])
    assert_allclose(fits["elastic net"].fit.coef, fits[twin].fit.coef)


def test_every_method_answers_on_five_rows_of_indicators():
    X = np.array([[0, 1, 0, 1], [0, 1, 0, 0], [0, 1, 1, 0], [0, 1, 0, 0], [0, 1, 0, 0]], float)
    for fits in fit_methods(Folds(X, np.array([1.0, 2, 2, 2, 2])), compared_in("real"), [None, np.ones(4)]):
        assert len(fits) == 8
        assert all(np.isfinite(fit.coef).all() and not fit.coef[:2].any() for fit, *_ in fits.values())


def test_errors_are_those_of_the_whole_procedure():
    X, y = random_problem(24, 4)
    X[::5, 1] = np.nan
    shares = []
    others = {"mine": lambda folds, _: folds.tune(ridge_path).chosen}
    scores = cross_validated_errors(X, y, advance=shares.append, others=others)
    assert scores["mine"] == scores["ridge"]
    assert sum(shares) == pytest.approx(1)
    models = {"STEW": STEWCV(), "STEW, q = 1": STEWCV(q=1), "equal weights": EqualWeights()}
    for name, model in (models | {"Bayesian STEW": BayesianSTEW()}).items():
        pipeline = make_pipeline(SimpleImputer(), model)
        squares = (cross_val_predict(pipeline, X, y, cv=PredefinedSplit(assign_folds(X, y))) - y) ** 2
        assert scores[name] == pytest.approx((squares.mean(), squares.std(ddof=1) / np.sqrt(24)))
    assert scores["mean only"].mean > 1.5**2 * scores["ridge"].mean


def test_no_method_seems_to_predict_noise():
    """Directions taken from all rows would fit this well."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20, 60)), rng.normal(size=20)
    assert EqualWeights().fit(X, y).score(X, y) > 0.6
    scores = cross_validated_errors(X, y)
    assert all(score.mean > 0.8**2 * scores["mean only"].mean for score in scores.values())


def test_large_tables_score_fewer_folds_and_methods(monkeypatch):
    monkeypatch.setattr(rivals, "ENOUGH_TEST_ROWS", 15)
    monkeypatch.setattr(rivals, "MANY_COLUMNS", 2)
    shares = []
    scores = cross_validated_errors(*random_problem(100, 3), advance=shares.append)
    assert shares == [0.5, 0.5]
    assert list(scores) == [
        "Bayesian STEW",
        "STEW",
        "equal weights",
        "ridge",
        "lasso",
        "non-negative lasso",
        "mean only",
    ]


def test_imputation_uses_the_known_rows():
    known = np.array([[1, np.nan], [np.nan, np.nan], [3, np.nan]])
    assert_allclose(impute_means(np.array([[np.nan, np.nan], [7, 8]]), known), [[2, 0], [7, 8]])
