import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from regression_cases import made_up_table, random_problem
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from regression import STEW, STEWCV, ConditionalLogitCV
from regression.errors import Refusal
from regression.rivals import Score, cross_validated_errors
from regression.solvers.folds import assign_folds, assign_set_folds, splits
from regression.two_group import GroupRidgeCV

seeds = st.integers(0, 2**32)
TARGETS = {"real": lambda y: y, "whole": np.round, "binary": lambda y: (y > np.median(y)) * 1.0}
targets = st.sampled_from(list(TARGETS))


@settings(max_examples=60, derandomize=True)
@given(seeds, st.sampled_from([6, 25, 200, 1500]), targets, st.booleans(), st.booleans())
def test_folds_ignore_order_units_and_signs(seed, n, target, blanks, grouped):
    rng = np.random.default_rng(seed)
    X, y = random_problem(n, 4, seed)
    X[:, 0], y = X[:, 0] > X[:, 0].mean(), TARGETS[target](y)
    if blanks:
        X[::5, 1] = np.nan
    rows, groups = rng.permutation(n), np.arange(n) // 2 if grouped else None
    other = (X * [-2, 1e-9, 1e5, -0.3] + [1, 0, 1e6, -40])[rows][:, rng.permutation(4)]
    found = assign_folds(other, 7 - 0.1 * y[rows], -groups[rows] if grouped else None)
    assert_array_equal(found, assign_folds(X, y, groups)[rows])


@pytest.mark.parametrize("model", [STEWCV(), STEWCV(q=1), STEW(directions="lasso"), GroupRidgeCV([0, 0, 1])], ids=repr)
@settings(max_examples=8, derandomize=True)
@given(seeds, st.sampled_from([8, 30, 90]), targets, st.booleans())
def test_any_order_of_the_rows_and_any_units_give_the_same_fit(model, seed, n, target, coarse):
    X, y = random_problem(n, 3, seed)
    X, y = (X.mean(axis=0) < X) * 1.0 if coarse else X, TARGETS[target](y)
    rows, units = np.random.default_rng(seed).permutation(n), np.array([30, 30, 0.01])
    other = clone(model).fit(X[rows] * units + 5, y[rows])
    assert_allclose(other.coef_ * units, clone(model).fit(X, y).coef_, rtol=1e-6, atol=1e-8)


def test_the_rivals_errors_ignore_the_order_of_the_rows():
    X, y = random_problem(15, 3)
    X[::4, 0], y = np.nan, y.round()
    backward = cross_validated_errors(X[::-1], y[::-1])
    for name, score in cross_validated_errors(X, y).items():
        assert backward[name] == pytest.approx(score)


@pytest.mark.parametrize("directions", [None, "auto", "lasso"])
@settings(max_examples=3, derandomize=True)
@given(seeds)
def test_the_logit_ignores_the_labels_and_order_of_its_sets(directions, seed):
    rng = np.random.default_rng(seed)
    X, sets = rng.integers(0, 4, (72, 3)) * 1.0, np.arange(72) // 3
    chosen = np.eye(3)[(X @ [1, -1, 0.3] + rng.gumbel(size=72)).reshape(-1, 3).argmax(axis=1)].ravel()
    rows, model = rng.permutation(72), ConditionalLogitCV(directions=directions, cv=4)
    other = clone(model).fit(X[rows], chosen[rows], rng.permutation(24)[sets][rows])
    assert_allclose(other.coef_, model.fit(X, chosen, sets).coef_, rtol=1e-6)
    assert_allclose(other.cv_scores_[30:], model.cv_scores_[30:], rtol=1e-6)


@pytest.mark.parametrize("file", ["by_block.csv", "by_variety.csv"])
def test_ten_varieties_in_each_block(file):
    table = pd.get_dummies(made_up_table("period-ten", file), columns=["variety"], drop_first=True)
    X = table.drop(columns="crop").select_dtypes(["number", "bool"])
    coef = pd.Series(STEWCV().fit(X, table.crop).coef_, X.columns)
    assert coef["water"] == pytest.approx(0.39, abs=0.03)
    assert coef["variety_B"] == pytest.approx(-45.7, abs=1)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("n", "copied"), [(30, 30), (2000, 100), (2000, 2000)])
def test_identical_rows_share_a_fold(n, copied, target):
    X, y = random_problem(n, 3)
    rows = np.r_[np.arange(n), np.arange(copied)]
    fold_of = assign_folds(X[rows], TARGETS[target](y)[rows])
    assert_array_equal(fold_of[n:], fold_of[:copied])
    assert len(np.unique(fold_of)) == 10


def test_tables_of_few_distinct_rows():
    assert_array_equal(np.bincount(assign_folds(np.ones((20, 2)), np.ones(20))), [2] * 10)
    x = np.arange(30.0) % 3
    assert_array_equal(np.bincount(assign_folds(x[:, None], x**2)), [10] * 3)


def test_rows_that_coincide_by_chance_do_not_force_equal_weights():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (3000, 3)) * 1.0
    y = (rng.random(3000) < 0.2 + X @ [0.4, 0.15, 0.02]) * 1.0
    assert_allclose(STEWCV().fit(X, y).coef_, STEW(alpha=0).fit(X, y).coef_, atol=0.02)


def test_copied_choice_sets_share_a_fold_and_a_set_lies_in_one_group():
    X, chosen = np.tile(random_problem(40, 2)[0], (2, 1)), np.tile([1.0, 0], 40)
    member = np.arange(80) // 2
    fold_of = assign_set_folds(X, chosen, member)
    assert_array_equal(fold_of[:20], fold_of[20:])
    assert not np.ptp(assign_set_folds(X, chosen, member, member // 4).reshape(-1, 4), axis=1).any()
    with pytest.raises(Refusal, match="one group"):
        assign_set_folds(X, chosen, member, np.arange(80) // 3)


def test_the_held_out_error_is_not_flattered():
    """The mean of 18 rows misses a new one by 1 + 1/18 of the variance. Folds stratified by y would give less."""
    rng, ratios = np.random.default_rng(0), []
    for y in rng.normal(size=(600, 20)):
        errors = [y[test] - y[train].mean() for train, test in splits(assign_folds(np.ones((20, 1)), y))]
        ratios.append(np.mean(np.square(errors)) / y.var(ddof=1))
    assert np.mean(ratios) == pytest.approx(1 + 1 / 18, abs=0.01)


def test_repeated_measures_do_not_leak():
    table = made_up_table("repeated-rows")
    X, person = table.filter(regex="^x"), np.arange(60) // 4
    assert STEWCV().fit(X, table.y).mse_path_.mean(axis=1).min() < 0.5
    inner = []

    def spy(folds, directions):
        inner.extend(set(folds.data.groups[train]) & set(folds.data.groups[test]) for train, test in folds.splits())
        return np.zeros(X.shape[1]), 0.0

    scores = cross_validated_errors(X, table.y, groups=person, others={"spy": spy})
    assert scores["STEW"].mean > scores["mean only"].mean
    assert inner and not any(inner)
    assert STEWCV().fit(X, table.y, groups=person).mse_path_.mean(axis=1).min() > 0.7
    assert GroupRidgeCV().fit(X, table.y, groups=person).cv_error_ > 0.7


def test_copies_within_groups_do_not_narrow_the_standard_error():
    losses = np.array([1.0, 4, 2, 9])
    assert Score.of(losses.repeat(5), np.arange(20) // 5) == pytest.approx((4, losses.std(ddof=1) / 2))


class Halves:
    def split(self, X, y, groups):
        return KFold(2).split(X)


@pytest.mark.parametrize("cv", [None, 5, KFold(3), Halves()], ids=lambda cv: type(cv).__name__)
def test_weights_are_not_taken_for_groups(cv):
    X, y = random_problem(20, 3)
    with pytest.raises(TypeError, match="positional"):
        STEWCV(cv=cv).fit(X, y, np.ones(20))
    if cv is not None:
        with pytest.raises(Refusal, match="does not split by group"):
            STEWCV(cv=cv).fit(X, y, groups=np.arange(20) % 4)


@pytest.mark.parametrize("model", [STEWCV(), STEWCV(cv=GroupKFold(4)), GroupRidgeCV()], ids=repr)
def test_groups_are_routed(model):
    X, y = random_problem(24, 3, noise=3)
    groups = np.arange(24) // 6
    expected = clone(model).fit(StandardScaler().fit_transform(X), y, groups=groups).coef_
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), clone(model)).fit(X, y, groups=groups)
        assert pipeline.score(X, y) > 0
    assert_allclose(pipeline[-1].coef_, expected)
