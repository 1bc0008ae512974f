from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from regression_cases import random_problem, reference_case
from scipy.optimize import linprog
from sklearn.linear_model import ElasticNetCV, RidgeCV
from sklearn.model_selection import PredefinedSplit

from regression.solvers.folds import assign_folds
from regression.solvers.fused import total_variation_path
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


def test_a_lasso_path_takes_repeated_penalties_and_ends_at_least_squares():
    X, y = standardized_problem(40, 6)
    problems = StackedProblems.of_rows(X, y, False, True)
    weights = lasso_paths(problems, np.array([[0, 0.1, 0.5, 0.5]]), [NetPenalty()], tolerance=1e-14)[1][0, 0]
    assert_allclose(weights[0], np.linalg.lstsq(X, y - y.mean())[0], atol=1e-5)
    assert_allclose(weights[2], weights[3], atol=1e-7)


@pytest.mark.parametrize("alpha", [1e-4, 1e-8])
@pytest.mark.parametrize("seed", range(3))
def test_a_slight_penalty_on_a_wide_table_gives_the_exact_fit_of_least_variation(seed, alpha):
    X, y = np.hsplit(np.random.default_rng(seed).normal(size=(25, 301)), [300])
    _, weights = total_variation_path(
        StackedProblems.of_rows(X, y[:, 0], False, False), np.array([alpha]), np.ones(300)
    )
    # As a linear program, in a common level and the rises and falls between neighbours.
    lifted, costs = X[:, ::-1].cumsum(axis=1), np.r_[np.ones(299), 0]
    least = linprog(np.r_[costs, costs], A_eq=np.hstack([lifted, -lifted]), b_eq=y[:, 0]).fun
    assert abs(np.diff(weights[0, 0])).sum() == pytest.approx(least, rel=1e-3)
    np.testing.assert_allclose(X @ weights[0, 0], y[:, 0], atol=1e-3)
