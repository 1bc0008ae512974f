"""Partly known directions, unpenalized columns and weighted rows, in every estimator."""

from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from regression_cases import penalty_matrix, random_problem
from scipy.optimize import lsq_linear, minimize
from scipy.special import logsumexp, softmax
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.model_selection import KFold, PredefinedSplit, cross_validate

from regression import (
    STEW,
    STEWCV,
    BayesianSTEW,
    ConditionalLogit,
    ConditionalLogitCV,
    EqualWeights,
    LogisticSTEW,
    LogisticSTEWCV,
    TotalVariation,
)
from regression.solvers.folds import assign_folds
from regression.solvers.lasso import NetPenalty, lasso_paths
from regression.solvers.least_squares import StackedProblems

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::sklearn.exceptions.ConvergenceWarning")

MODELS = [STEW(), STEW(q=1), STEWCV(), STEWCV(directions="lasso"), EqualWeights(), TotalVariation(fit_intercept=False)]
MODELS += [STEWCV(q=1, unpenalized=[1]), BayesianSTEW({0: 1, 2: -1}), LogisticSTEW(), LogisticSTEWCV({0: 1, 2: -1})]
seeds = st.integers(0, 2**32)


def roles(seed, p):
    rng = np.random.default_rng(seed)
    d, unpenalized = (
        rng.choice([[0], [-1, 0, 1], [-1, 0, 1], [-1, 1]][seed % 4], p),
        rng.permutation(p)[: rng.integers(3)],
    )
    d[unpenalized] = 0
    return d, unpenalized


def standardized(X, y):
    return (X - X.mean(axis=0)) / X.std(axis=0), y - y.mean()


@given(seeds, st.integers(6, 40), st.sampled_from([1, 2, 7, 70]), st.floats(1e-2, 1e4))
def test_closed_form(seed, n, p, alpha):
    (X, y), (d, unpenalized) = random_problem(n, p, seed), roles(seed, p)
    Z, centred = standardized(X, y)
    model = STEW(alpha, directions=d, unpenalized=unpenalized).fit(X, y)
    expected = np.linalg.solve(Z.T @ Z + alpha * penalty_matrix(d, unpenalized), Z.T @ centred)
    assert_allclose(model.coef_ * X.std(axis=0), expected, rtol=1e-6, atol=1e-8)
    limit = EqualWeights(d, unpenalized=unpenalized).fit(X, y)
    columns = np.column_stack([Z @ d, Z[:, unpenalized]])
    assert_allclose(limit.predict(X) - y.mean(), columns @ np.linalg.lstsq(columns, centred)[0], atol=1e-7)


@settings(max_examples=60)
@given(seeds, st.integers(6, 25), st.sampled_from([1, 3, 9, 66]), st.floats(-3, -0.01), st.booleans())
def test_fused_weights_are_optimal(seed, n, p, log_share, chain):
    """At the optimum the gradient is a mix of the terms' signs, where a term that is 0 may take any in [-1, 1]."""
    p = p if chain else min(p, 12)
    (X, y), (d, unpenalized) = random_problem(n, p, seed), roles(seed, p)
    model = (TotalVariation() if chain else STEW(q=1)).set_params(directions=d, unpenalized=unpenalized)
    alphas, coefs, _ = model.path(X, y)
    assert_allclose(coefs[-1], EqualWeights(d, unpenalized=unpenalized).fit(X, y).coef_, atol=1e-8)
    alpha, (Z, centred), known = alphas[-1] * 10**log_share, standardized(X, y), np.flatnonzero(d)
    w = model.set_params(alpha=alpha).fit(X, y).coef_ * X.std(axis=0)
    terms = [np.diag(d)[i] - np.diag(d)[j] for i, j in (pairwise(known) if chain else combinations(known, 2))]
    terms += [
        np.eye(p)[j] * (1 if chain else max(len(known), 1)) for j in range(p) if not d[j] and j not in unpenalized
    ]
    terms = np.reshape(terms, (-1, p))
    fused = np.abs(terms @ w) < 1e-12
    assert not len(terms) or not fused.all()  # the path's end is the least alpha that fuses them all
    rest = 2 * Z.T @ (centred - Z @ w) / alpha - np.sign(terms @ w)[~fused] @ terms[~fused]
    if fused.any():
        rest = lsq_linear(terms[fused].T, rest, bounds=(-1, 1), method="bvls", tol=1e-13).fun
    assert np.abs(rest).max() < 1e-5


@pytest.mark.parametrize("shape", [(23, 5), (12, 70)])
@pytest.mark.parametrize("directions", ["auto", "lasso", {0: 1, 2: -1, 3: 1}])
def test_cross_validation_equals_refitting_in_each_fold(shape, directions):
    X, y = random_problem(*shape, noise=4)
    X[:, 1], weights = np.arange(len(y)) == 3, np.linspace(0.5, 1.6, len(y))  # constant on one fold's training rows
    model = STEWCV(directions=directions, unpenalized=[1, 4]).fit(X, y, sample_weight=weights)
    plain = STEW(directions=directions, unpenalized=[1, 4])
    for fold, (train, test) in enumerate(PredefinedSplit(assign_folds(X, y)).split()):
        _, coefs, intercepts = plain.path(X[train], y[train], model.alphas_, weights[train])
        errors = np.average((X[test] @ coefs.T + intercepts - y[test, None]) ** 2, axis=0, weights=weights[test])
        assert_allclose(model.mse_path_[:, fold], errors, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("table", ["small", "wide", "tall", "coarse"])
def test_whole_number_weights_give_the_fit_of_repeated_rows(model, table):
    X, y = random_problem(*{"wide": (14, 70), "tall": (900, 3)}.get(table, (25, 3)), noise=3)
    if table == "coarse":  # here the folds part a row's copies
        X, y = (np.median(X, axis=0) < X) * 1.0, np.arange(25) % 2
    y = y > np.median(y) if is_classifier(model) else y
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    weighted = clone(model).fit(X, y, sample_weight=counts)
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    for name in ("coef_", "intercept_", "alpha_", "std_error_"):
        assert_allclose(getattr(weighted, name, 0), getattr(repeated, name, 0), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_bad_weights_and_columns_name_their_cause(model):
    X, y = pd.DataFrame(random_problem(12, 3)[0], columns=list("abc")), np.arange(12) % 2
    for weights in (np.zeros(12), np.arange(-1, 11), np.full(12, np.nan), np.ones(11), ["a"] * 12, np.full(12, 1e99)):
        with pytest.raises(ValueError, match="sample_weight"):
            clone(model).fit(X, y, sample_weight=weights)
    with pytest.raises(ValueError, match="another order"):
        clone(model).fit(X, y, sample_weight=pd.Series(np.ones(12))[::-1])
    for name, value in [
        ("directions", {"d": 1}),
        ("directions", [True, False, True]),
        *(("unpenalized", each) for each in (["d"], [3], ["a", 0], [True], {"a": False})),
    ]:
        with pytest.raises(ValueError, match=f"{name} must"):
            clone(model).set_params(**{name: value}).fit(X, y)


def test_ways_to_name_unpenalized_columns():
    X, y = random_problem(12, 3)
    frame = pd.DataFrame(X, columns=["size", "year", "age"])
    for given_as in ("year", ["year"], {"year"}, frame.columns[1:2], [1], 1, frame.columns == "year"):
        assert_array_equal(STEW(directions=[1, 1, -1], unpenalized=given_as).fit(frame, y).directions_, [1, 0, -1])


def test_a_mix_of_unpenalized_columns_is_left_out_as_a_constant_is():
    X, y = random_problem(20, 4)
    for model in (STEWCV(directions={2: 1, 3: -1, 4: 1}, cv=KFold(4)), BayesianSTEW({2: 1, 3: -1, 4: 1})):
        mixed = model.set_params(unpenalized=[0, 1]).fit(np.column_stack([X, X[:, 0] - 2 * X[:, 1]]), y).coef_
        assert_allclose(mixed, model.fit(np.column_stack([X, np.ones(20)]), y).coef_)


def test_weights_are_routed():
    (X, y), weights = random_problem(30, 3), np.arange(30) % 3
    with config_context(enable_metadata_routing=True):
        model = STEWCV().set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        found = cross_validate(model, X, y, cv=2, params={"sample_weight": weights}, return_estimator=True)
    assert_allclose(found["estimator"][0].coef_, STEWCV().fit(X[15:], y[15:], sample_weight=weights[15:]).coef_)


@pytest.mark.parametrize("shape", [(30, 6), (12, 70)])
def test_the_non_negative_lasso_holds_only_the_known_directions(shape):
    (X, y), d = random_problem(*shape), np.resize([1.0, 0, -1], shape[1])
    counts = 1 + np.arange(len(y)) % 3
    problems = StackedProblems.of_rows(X, y, True, True, weights=counts * 1.0)
    alphas, weights = lasso_paths(problems, None, [NetPenalty(nonnegative=True, directions=d)], 1e-12)
    (Z, centred), w = standardized(X.repeat(counts, axis=0), y.repeat(counts)), weights[0, 0, 50]
    pulls = Z.T @ (centred - Z @ w) / len(Z) / alphas[0, 50]
    assert_allclose(pulls[w != 0], np.sign(w[w != 0]), atol=1e-4)
    assert (w * d >= 0).all() and (np.where(d, pulls * d, abs(pulls)) < 1 + 1e-4).all() and not weights[0, 0, -1].any()


@settings(max_examples=25)
@given(seeds, st.sampled_from(["stew", "ridge"]), st.booleans(), st.floats(0.1, 100))
def test_the_conditional_logit_agrees_with_a_plain_minimizer(seed, penalty, nonnegative, alpha):
    rng, (d, unpenalized) = np.random.default_rng(seed), roles(seed, 5)
    X = rng.normal(size=(60, 3, 5))
    chosen = np.eye(3)[(X @ rng.normal(0, 0.5, 5) + rng.gumbel(size=(60, 3))).argmax(axis=1)]
    P = alpha * penalty_matrix(d * (penalty == "stew"), unpenalized)

    def objective(b):
        loss = logsumexp(X @ b, axis=1).sum() - (chosen * (X @ b)).sum()
        return loss + b @ P @ b, np.einsum("sa,saj->j", softmax(X @ b, axis=1) - chosen, X) + 2 * P @ b

    bounds = [{0: (None, None), 1: (0, None), -1: (None, 0)}[sign * nonnegative] for sign in d]
    expected = minimize(objective, np.zeros(5), jac=True, bounds=bounds, tol=1e-14).x
    data, options = (X.reshape(-1, 5), chosen.ravel(), np.arange(180) // 3), (nonnegative, d)
    assert_allclose(ConditionalLogit(alpha, penalty, *options, unpenalized).fit(*data).coef_, expected, atol=1e-5)
    tuned = ConditionalLogitCV(penalty, [alpha], 2, "log_loss", *options, unpenalized=unpenalized).fit(*data)
    assert_allclose(tuned.coef_path_[0], expected, atol=1e-5)
