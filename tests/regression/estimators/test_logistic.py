import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from regression_cases import penalty_matrix, random_problem
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, PredefinedSplit

from regression import STEW, LogisticSTEW, LogisticSTEWCV
from regression.solvers import logistic
from regression.solvers.folds import assign_folds
from regression.solvers.kernels import _kernel_baseline

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::sklearn.exceptions.ConvergenceWarning")


def outcomes(n, p, seed=0):
    X, y = random_problem(n, p, seed, noise=p)
    return X, (y > np.median(y)).astype(int)


@settings(max_examples=30)
@given(
    st.integers(0, 2**32),
    st.integers(6, 250),
    st.sampled_from([1, 2, 7, 70]),
    st.floats(0.01, 1e3),
    st.floats(0.01, 9),
    st.booleans(),
)
@example(seed=0, n=250, p=70, alpha=0.5, common_ridge=1, intercept=True)  # L-BFGS, in the columns as they are
@example(seed=3, n=250, p=70, alpha=0.01, common_ridge=0.01, intercept=False)
@example(seed=3, n=200, p=30, alpha=0.5, common_ridge=1, intercept=True)  # L-BFGS, in the principal components
def test_agrees_with_a_plain_minimizer(seed, n, p, alpha, common_ridge, intercept):
    X, y = outcomes(n, p, seed)
    d = np.random.default_rng(seed).choice([-1, 1, 0][: 2 + seed % 2], p)
    unpenalized = [0] if n > 100 and seed % 3 else []
    d[unpenalized] = 0
    centre = X.mean(axis=0) * intercept
    Z = np.column_stack([(X - centre) / X.std(axis=0), np.ones(n)])[:, : p + intercept]
    P = alpha * penalty_matrix(d, unpenalized) + common_ridge * np.outer(d, d) / max(d @ d, 1) ** 2
    P = np.pad(P, (0, int(intercept)))

    def objective(b):
        return np.logaddexp(0, (1 - 2 * y) * (Z @ b)).sum() + b @ P @ b, Z.T @ (expit(Z @ b) - y) + 2 * P @ b

    def hessian(b):
        return Z.T * (expit(Z @ b) * expit(-Z @ b)) @ Z + 2 * P

    b = minimize(objective, np.zeros(len(P)), jac=True, hess=hessian, method="trust-exact", tol=1e-10).x
    model = LogisticSTEW(alpha, d, True, intercept, unpenalized, common_ridge).fit(X, y)
    assert_allclose(model.coef_ * X.std(axis=0), b[:p], rtol=0, atol=1e-6)
    assert_allclose(model.predict_proba(X)[:, 1], expit(Z @ b), rtol=0, atol=1e-6)


def test_no_directions_is_scikit_learns_ridge_and_a_huge_alpha_equal_weights():
    X, y = outcomes(60, 4)
    X = X / X.std(axis=0) * [1, 2, 3, 4]
    theirs = LogisticRegression(C=1 / 6, solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert_allclose(LogisticSTEW(3, standardize=False).fit(X, y).predict_log_proba(X), theirs.predict_log_proba(X))
    weights = LogisticSTEW(1e300, [1, -1, 1, 0], standardize=False).fit(X, y).coef_
    assert_allclose(weights, weights[0] * np.array([1, -1, 1, 0]), atol=1e-12)


@pytest.mark.parametrize("alpha", [1e-5, 1e-3, 3.0, 1e6])
@pytest.mark.parametrize("likeness", [0, 0.999])
def test_many_columns_give_scikit_learns_ridge_however_alike_they_are(alpha, likeness):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(300, 80)), rng.integers(0, 4, 300)
    X = likeness * X[:, rng.integers(0, 30, 80)] + (1 - likeness) * rng.normal(size=X.shape)
    X[:, 5], X[:, 6] = 2, X[:, 7]
    y = X[:, 10:20].sum(axis=1) + 3 * rng.logistic(size=300) > 0
    theirs = LogisticRegression(C=0.5 / alpha, solver="newton-cholesky", tol=1e-13).fit(X, y, weights)
    ours = LogisticSTEW(alpha, standardize=False).fit(X, y, weights)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), rtol=1e-5, atol=1e-5)
    assert_allclose(ours.coef_, theirs.coef_[0], rtol=0, atol=1e-5 * abs(theirs.coef_).max())


def test_many_columns_get_the_directions_that_stew_learns():
    X, y = outcomes(400, 70)
    for rule in ("auto", "correlation"):
        assert_array_equal(
            LogisticSTEW(directions=rule).fit(X, y).directions_, STEW(directions=rule).fit(X, y).directions_
        )


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((40, 4), {"directions": "auto"}),
        ((14, 70), {"directions": {0: 1, 1: -1}}),
        ((90, 30), {"directions": "correlation"}),
        ((30, 3), {"cv": KFold(3), "unpenalized": 0}),
    ],
)
def test_cross_validation_equals_refitting_in_each_fold(shape, options):
    X, y = outcomes(*shape)
    model = LogisticSTEWCV(**options).fit(X, y)
    plain = LogisticSTEW(**{name: value for name, value in options.items() if name != "cv"})
    for fold, (train, test) in enumerate(options.get("cv", PredefinedSplit(assign_folds(X, y))).split(X)):
        for place in (0, 30, 99):
            fitted = plain.set_params(alpha=model.alphas_[place]).fit(X[train], y[train])
            expected = log_loss(y[test], fitted.predict_proba(X[test]), labels=[0, 1])
            assert model.log_loss_path_[place, fold] == pytest.approx(expected, rel=5e-3, abs=1e-3)
    assert_allclose(model.coef_, plain.set_params(alpha=model.alpha_).fit(X, y).coef_, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("model", [LogisticSTEW, LogisticSTEWCV])
@pytest.mark.parametrize("directions", [None, "auto", [1, 1, 1]])
def test_separable_rows_get_sensible_probabilities(model, directions):
    rng, y = np.random.default_rng(0), np.arange(12) % 2
    X = rng.uniform(size=(12, 3)) + 2 * y[:, None]
    right = model(directions=directions).fit(X, y).predict_proba(X)[np.arange(12), y]
    assert right.min() > 0.7 and right.max() < 0.999


def test_labels_and_awkward_data():
    X, y = outcomes(20, 3)
    words = np.array(["no", "yes"])[y]
    for labels in (words, pd.Series(words), pd.Series(words, dtype="category"), y == 1, list(2 * y - 1)):
        model = LogisticSTEW().fit(X, labels)
        assert_allclose(model.coef_, LogisticSTEW().fit(X, y).coef_)
        assert set(model.predict(X)) == set(labels)
    for model in (LogisticSTEW(), LogisticSTEWCV(), LogisticSTEWCV(directions="auto")):
        assert_allclose(model.fit(np.ones((20, 3)), np.arange(20) < 5).predict_proba(X)[:, 1], 0.25)
        assert 0.5 <= model.fit(X[:2], [0, 1]).predict_proba(X[1:2])[0, 1] < 0.9
        assert model.fit(X, np.arange(20) == 3).predict_proba(X)[:, 1].mean() == pytest.approx(0.05)
        for cause, (target, weights) in {
            "one class": (0 * y, None),
            "weight above 0": (y, y),
            "3 classes": (np.arange(20) % 3, None),
        }.items():
            with pytest.raises(ValueError, match=cause):
                model.fit(X, target, sample_weight=weights)
    assert_array_equal(LogisticSTEW(fit_intercept=False).fit(np.ones((20, 3)), y).coef_, 0)
    assert LogisticSTEW(0, [1, 1, 1], common_ridge=0).fit(X, X[:, 0] > X[0, 0]).score(X, X[:, 0] > X[0, 0]) == 1
    with pytest.raises(ValueError, match="at most 1,000 columns"):
        LogisticSTEW().fit(np.zeros((1001, 1001)), np.arange(1001) % 2)
    with pytest.raises(ValueError, match="common_ridge must"):
        LogisticSTEW(common_ridge=-1).fit(X, y)


@pytest.mark.parametrize("p", [6, 30])
def test_every_kernel_gives_the_same_bits(monkeypatch, p):
    X, y = outcomes(300, p)
    usual = LogisticSTEWCV().fit(X, y).log_loss_path_
    monkeypatch.setattr(logistic, "kernel", _kernel_baseline)
    assert LogisticSTEWCV().fit(X, y).log_loss_path_.tobytes() == usual.tobytes()
