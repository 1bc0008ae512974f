from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from regression_cases import random_problem, reference_case
from sklearn.impute import SimpleImputer
from sklearn.linear_model import ElasticNetCV, RidgeCV
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline

from regression import STEWCV, EqualWeights, rivals
from regression.rivals import cross_validated_errors, fit_methods, impute_means
from regression.solvers.folds import assign_folds
from regression.solvers.lasso import NetPenalty, lasso_paths
from regression.solvers.least_squares import StackedProblems
from regression.solvers.quadratic import ridge_path
from regression.solvers.tuning import Folds


def standardized_problem(n, p, seed=0, noise=2):
    X, y = random_problem(n, p, seed, noise)
    return (X - X.mean(axis=0)) / X.std(axis=0), y


@pytest.mark.parametrize("name", ["glmnet_diabetes", "glmnet_rent", "glmnet_diabetes_first8"])
def test_matches_glmnet(reference_dir, name):
    case, X, y = reference_case(reference_dir, name)
    problems, rising = StackedProblems.of_rows(X, y, False, True), np.array(case["lambdas"][::-1])
    for fit in case["fits"].values():
        directions = np.array(case["directions"]) if fit["directed"] else np.ones(X.shape[1])
        if fit["alpha"] == 0:
            weights = ridge_path(problems, rising * len(y))[1][0]
        else:
            net = NetPenalty(fit["alpha"], fit["nonnegative"], directions)
            weights = lasso_paths(problems, rising[None], [net], tolerance=1e-12)[1][0, 0]
        assert_allclose(weights[::-1] * directions, fit["coef"], rtol=0, atol=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("shape", [(40, 6), (20, 25), (10, 70)])
def test_paths_equal_scikit_learns_public_ones(shape):
    X, y = standardized_problem(*shape)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], shape[1])
    nets = [NetPenalty(), NetPenalty(0.25), NetPenalty(1.0, True, signs)]
    paths = Folds(X, y, standardize=False).tune(partial(lasso_paths, nets=nets, tolerance=1e-8))
    for index, net in enumerate(nets):
        path, flips = paths.part(index), signs if net.nonnegative else 1
        options = {"l1_ratio": net.mixing, "positive": net.nonnegative, "tol": 1e-10, "max_iter": 100_000}
        library = ElasticNetCV(alphas=path.alphas[::11], cv=PredefinedSplit(assign_folds(X, y)), **options)
        assert_allclose(path.fold_errors[:, ::11].T, library.fit(X * flips, y).mse_path_[::-1], rtol=5e-3, atol=1e-3)
        assert not path.coefs[-1].any()
        assert path.coefs[-2].any()


def test_ridge_is_tuned_by_squared_error_even_on_folds_of_one_row():
    X, y = standardized_problem(10, 4)
    path = Folds(X, y, standardize=False).tune(ridge_path, np.geomspace(0.01, 1000, 8))
    library = RidgeCV(path.alphas, cv=10, scoring="neg_mean_squared_error").fit(X, y)
    assert 0 < path.best < 7
    assert_allclose(path.chosen.coef, library.coef_)
    assert path.chosen.intercept == pytest.approx(library.intercept_)


@pytest.mark.parametrize(("weights", "twin"), [(np.ones(12), "ridge"), (5 * np.eye(12)[0], "lasso")])
def test_the_elastic_net_spans_ridge_and_the_lasso(weights, twin):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(20, 12))
    (fits,) = fit_methods(Folds(X, X @ weights + rng.normal(size=20)), [None])
    assert_allclose(fits["elastic net"].coef, fits[twin].coef)


def test_every_method_answers_on_five_rows_of_indicators():
    X = np.array([[0, 1, 0, 1], [0, 1, 0, 0], [0, 1, 1, 0], [0, 1, 0, 0], [0, 1, 0, 0]], float)
    for fits in fit_methods(Folds(X, np.array([1.0, 2, 2, 2, 2])), [None, np.ones(4)]):
        assert len(fits) == 6
        assert all(np.isfinite(fit.coef).all() and not fit.coef[:2].any() for fit in fits.values())


def test_errors_are_those_of_the_whole_procedure():
    X, y = random_problem(24, 4)
    X[::5, 1] = np.nan
    shares = []
    others = {"mine": lambda folds, _: folds.tune(ridge_path).chosen}
    scores = cross_validated_errors(X, y, advance=shares.append, others=others)
    assert scores["mine"] == scores["ridge"]
    assert sum(shares) == pytest.approx(1)
    for name, model in {"STEW": STEWCV(), "STEW, q = 1": STEWCV(q=1), "equal weights": EqualWeights()}.items():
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
    assert list(scores) == ["STEW", "equal weights", "ridge", "lasso", "non-negative lasso", "mean only"]


def test_imputation_uses_the_known_rows():
    known = np.array([[1, np.nan], [np.nan, np.nan], [3, np.nan]])
    assert_allclose(impute_means(np.array([[np.nan, np.nan], [7, 8]]), known), [[2, 0], [7, 8]])
