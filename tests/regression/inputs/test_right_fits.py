"""Tables on which a plausible shortcut gives a wrong fit."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from regression_cases import made_up_table, random_problem
from scipy import sparse, stats
from scipy.linalg import null_space
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.datasets import load_diabetes
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from regression import (
    STEW,
    STEWCV,
    BayesianSTEW,
    ConditionalLogit,
    ConditionalLogitCV,
    EqualWeights,
    TotalVariation,
    two_group,
)
from regression.errors import Refusal
from regression.inputs.sparse import MAX_SPARSE_CELLS, dense_unless_thin
from regression.rivals import cross_validated_errors
from regression.two_group import GroupBayesianRidge, GroupRidgeCV

REGRESSORS = [STEW(), STEWCV(), EqualWeights(), TotalVariation(), GroupRidgeCV(), GroupBayesianRidge()]


@pytest.fixture
def trips():
    table = made_up_table("series-directions", "trips.csv")
    return pd.DataFrame({"saving": -table.cost, "time": table.time}), table.took, table.trip


@pytest.mark.parametrize("kind", [dict, pd.Series])
def test_directions_are_matched_by_name_or_refused(trips, kind):
    (X, y, sets), signs = trips, kind({"time": -1, "saving": 1})
    logit = ConditionalLogit(nonnegative=True, directions=signs).fit(X, y, sets)
    assert_allclose(logit.coef_, [0.3416, -0.0773], atol=1e-4)
    assert cross_validated_errors(X, y, signs) == cross_validated_errors(X, y, [1, -1])
    pipeline = make_pipeline(SimpleImputer(), STEWCV(directions=signs))
    with pytest.raises(Refusal, match="no names"):
        pipeline.fit(X, y)
    assert_array_equal(pipeline.set_output(transform="pandas").fit(X, y)[-1].directions_, [1, -1])


@pytest.mark.parametrize("model", [GroupRidgeCV, GroupBayesianRidge])
def test_groups_of_columns_are_matched_by_name_or_refused(model):
    X, y = random_problem(20, 3)
    frame, labels = pd.DataFrame(X, columns=list("abc")), pd.Series({"c": 1, "a": 0, "b": 0})
    expected = model([0, 0, 1]).fit(X, y).coef_
    assert_allclose(model(labels).fit(frame, y).coef_, expected)
    assert_allclose(model({2: 1, 0: 0, 1: 0}).fit(X, y).coef_, expected)
    with pytest.raises(Refusal, match="no names"):
        model(labels).fit(X, y)


def test_rows_and_columns_that_were_sorted_apart_are_refused(trips):
    X, y, sets = trips
    for fit in (
        lambda: STEW().fit(X, y.sort_values()),
        lambda: STEWCV().fit(X, y, groups=sets[::-1]),
        lambda: GroupRidgeCV().fit(X[::-1], y),
        lambda: ConditionalLogit().fit(X, y, sets, sample_weight=sets[::-1]),
        lambda: cross_validated_errors(X, y[::-1]),
        lambda: two_group.ridge_test_errors(X, y, 1, [1], X[["time", "saving"]], y),
    ):
        with pytest.raises(Refusal, match="order"):
            fit()
    assert_array_equal(STEW().fit(X, y.set_axis(y.index + 1)).coef_, STEW().fit(X, y).coef_)


def test_the_default_grid_covers_every_column():
    table = made_up_table("group-ridge-units")
    model = GroupRidgeCV([0, 0, 1, 1]).fit(table.drop(columns="y"), table.y)
    assert model.coef_[-1] == pytest.approx(9.97, abs=0.05)
    assert model.cv_error_ < 1
    assert GroupBayesianRidge().fit(table.drop(columns="y"), table.y).coef_[-1] == pytest.approx(9.97, abs=0.05)


def test_the_bayesian_fit_passes_lesser_peaks():
    table = made_up_table("bayes-local-optimum")
    model = GroupBayesianRidge([0, 0, 0, 1, 1, 1]).fit(table.drop(columns="y"), table.y)
    assert model.log_marginal_likelihood_ > -99.28
    assert_allclose(model.coef_[3:5], [3.41, -3.91], atol=0.3)
    X, y = load_diabetes(return_X_y=True, scaled=False)
    model = GroupBayesianRidge([0] * 4 + [1] * 6).fit(X[:30], y[:30])
    assert model.log_marginal_likelihood_ == pytest.approx(-158.64, abs=0.01)


@pytest.mark.parametrize("seed", range(8))
def test_no_point_of_a_grid_beats_the_bayesian_fit(seed):
    X, y = random_problem(12, 6, seed, noise=2)
    groups, contrasts = np.arange(6) // 2, null_space(np.ones((1, 12)))
    Z, target = contrasts.T @ X, y @ contrasts
    ratios = np.array(list(product(np.geomspace(1e-7, 1e5, 17), repeat=3)))[:, groups]
    covariances = Z * ratios[:, None] @ Z.T + np.eye(11)
    noise = np.linalg.solve(covariances, target) @ target / 11
    grid = -0.5 * (11 * np.log(2 * np.pi * noise) + 11 + np.linalg.slogdet(covariances)[1])
    assert GroupBayesianRidge(groups).fit(X, y).log_marginal_likelihood_ > grid.max() - 1e-4


def test_intervals_cover_with_more_columns_than_rows():
    rng, groups, covered = np.random.default_rng(0), np.arange(20) // 10, []
    for X in rng.normal(size=(30, 215, 20)):
        y = X @ rng.normal(0, np.array([1, 0.2])[groups]) + rng.normal(size=215)
        means, deviations = GroupBayesianRidge(groups).fit(X[:15], y[:15]).predict(X[15:], return_std=True)
        covered.append(np.abs(y[15:] - means) < 1.96 * deviations)
    assert 0.92 < np.mean(covered) < 0.985


@pytest.mark.parametrize("model", [ConditionalLogit(), ConditionalLogitCV(directions="auto")], ids=repr)
def test_alternatives_that_were_not_on_offer(model):
    blanks, removed = (
        (table[["cost", "time"]].join(pd.get_dummies(table["mode"], drop_first=True)), table.took, table.trip)
        for table in (made_up_table("unavailable", file) for file in ("blanks.csv", "rows_removed.csv"))
    )
    offered = blanks[0].cost.notna()
    expected, fitted = clone(model).fit(*removed), clone(model).fit(*blanks, sample_weight=offered)
    assert_allclose(fitted.coef_, expected.coef_)
    assert fitted.score(*blanks, sample_weight=offered) == pytest.approx(expected.score(*removed))
    if isinstance(model, ConditionalLogit):
        assert_allclose(fitted.coef_[:3], [-0.321, -0.0733, 0.657], atol=1e-3)
    with pytest.raises(Refusal, match="not on offer"):
        clone(model).fit(*blanks)


def test_other_weights_within_a_set_are_not_ignored_in_silence(trips):
    X, y, sets = trips
    with pytest.warns(UserWarning, match="differs within"):
        ConditionalLogit().fit(X, y, sets, sample_weight=1 + y)
    for weights, cause in ((1 - y, "not on offer"), (y, "no set with two"), (y - 1, "0 or more")):
        with pytest.raises(Refusal, match=cause):
            ConditionalLogit().fit(X, y, sets, sample_weight=weights)
    keep = sets != sets[0]
    without = ConditionalLogit().fit(X[keep], y[keep], sets[keep])
    assert_allclose(ConditionalLogit().fit(X, y, sets, sample_weight=keep).coef_, without.coef_)


@pytest.mark.parametrize(
    "model", [ConditionalLogit(5.0), ConditionalLogitCV(directions="auto"), ConditionalLogitCV("ridge")], ids=repr
)
def test_a_column_that_is_constant_within_sets_changes_nothing(model):
    table = made_up_table("set-constant-stew")
    fitted = clone(model).fit(table[["income", "cost", "time"]], table.took, table.trip)
    without = clone(model).fit(table[["cost", "time"]], table.took, table.trip)
    assert_array_equal(fitted.constant_, [True, False, False])
    assert_allclose([fitted.coef_, fitted.std_error_], [[0, *without.coef_], [np.inf, *without.std_error_]])
    assert_array_equal(clone(model).fit(table[["income"]], table.took, table.trip).coef_, [0])


def test_the_logits_directions_agree_with_clear_evidence():
    table = made_up_table("learned-direction")
    X, model = table[["quality", "price"]], ConditionalLogit(nonnegative=True, directions="auto")
    assert_allclose(model.fit(X, table.took, table.set).coef_, [2.96, -0.971], atol=5e-3)
    utility = X @ [3, -2.0]
    separable = table.index.isin(utility.groupby(table.set).idxmax())
    assert_array_equal(model.fit(X, separable, table.set).directions_, [1, -1])


@pytest.mark.parametrize("columns", [[0, 1], [0, 1, 1]])
def test_the_regressors_directions_agree_with_clear_evidence(columns):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 100))
    X = np.column_stack([a, a + 0.5 * b])[:, columns]
    y = 3 * X[:, 0] - X[:, 1] + 0.3 * noise
    for model in REGRESSORS[:4]:
        assert_array_equal(clone(model).fit(X, y).directions_, np.array([1, -1])[columns])
    assert cross_validated_errors(X, y)["non-negative lasso"].mean < 0.15


@pytest.mark.parametrize("model", REGRESSORS, ids=repr)
def test_sparse_input_fits_as_dense_does(model):
    table, y = pd.DataFrame({"g": list("abcdefghijkl") * 3, "x": range(36)}), np.arange(36) * 2.0 + np.arange(36) % 5
    coder = ColumnTransformer([("c", OneHotEncoder(), ["g"])], remainder="passthrough")
    coded = coder.fit_transform(table)
    assert sparse.issparse(coded)
    expected = clone(model).fit(coded.toarray(), y).predict(coded.toarray())
    assert_allclose(make_pipeline(coder, clone(model)).fit(table, y).predict(table), expected, atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [STEW(), STEW(0), STEW(q=1, directions="lasso"), STEW(fit_intercept=False, unpenalized=[3]), BayesianSTEW()],
    ids=repr,
)
@pytest.mark.parametrize("weighted", [False, True])
def test_a_thin_sparse_table_fits_as_the_dense_one_does(model, weighted):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 60)) * (rng.random((300, 60)) < 0.02)
    X[:, 0], X[:, 1], X[:, 2] = 1e6 + rng.normal(size=300), 0.1, 0  # far from zero, constant, and empty
    y = X @ rng.normal(size=60) + rng.normal(size=300)
    weights = rng.integers(0, 4, 300) / 2 if weighted else None
    thin = sparse.csr_array(X)
    assert dense_unless_thin(thin) is thin
    found, expected = (clone(model).fit(table, y, weights) for table in (thin, X))
    assert_allclose(found.coef_, expected.coef_, rtol=1e-6, atol=1e-6)
    assert_allclose(found.predict(thin), expected.predict(X), rtol=1e-7, atol=1e-5)
    assert_array_equal(thin.toarray(), X)


def test_a_thin_sparse_table_is_never_filled_in():
    X = sparse.random_array((600_000, 500), density=1e-4, rng=0)
    assert X.shape[0] * X.shape[1] > MAX_SPARSE_CELLS
    assert_allclose(EqualWeights(np.ones(500), standardize=False).fit(X, 3 * X.sum(axis=1) + 1).coef_, 3)
    X.data[0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        STEW().fit(X, np.ones(600_000))


@pytest.mark.parametrize("p", [20, 80])
def test_auto_directions_follow_the_t_test(p):
    X, y = random_problem(3 * p, p, noise=3)
    design, freedom = np.column_stack([X, np.ones(len(y))]), len(y) - p - 1
    weights, squares = np.linalg.lstsq(design, y)[:2]
    t = (weights / np.sqrt(squares / freedom * np.linalg.inv(design.T @ design).diagonal()))[:p]
    correlations = np.corrcoef(y, X.T)[0, 1:]
    expected = np.sign(np.where(abs(t) > stats.t.ppf(0.975, freedom), t, correlations))
    assert (expected != np.sign(correlations)).any() and (expected != np.sign(t)).any()
    assert_array_equal(STEW().fit(X, y).directions_, expected)


def test_sparse_choices_and_the_size_limit(trips):
    X, y, sets = trips
    found = ConditionalLogit().fit(sparse.csr_array(X), y, sets).predict_proba(sparse.csr_array(X), sets)
    assert_allclose(found, ConditionalLogit().fit(X, y, sets).predict_proba(X, sets))
    with pytest.raises(Refusal, match="limit"):
        STEW().fit(sparse.eye_array(20_000), np.arange(20_000))
