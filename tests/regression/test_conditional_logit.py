import json
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from regression import ConditionalLogit, ConditionalLogitCV

pytestmark = pytest.mark.filterwarnings("error")


def choices(truth, sets, size=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(sets, size, len(truth)))
    chosen = np.eye(size)[(X @ truth + rng.gumbel(size=(sets, size))).argmax(axis=1)]
    return X.reshape(-1, len(truth)), chosen.ravel(), np.arange(sets).repeat(size)


@pytest.mark.parametrize("name", ["attributes", "attributes_and_constants"])
def test_agrees_with_r(reference_dir, name):
    expected = json.loads((reference_dir / "reference/regression/clogit_mode_canada.json").read_text())["models"][name]
    table = pd.read_csv(reference_dir / "data/choice/mode_canada.csv").sample(frac=1, random_state=0)
    table = table.assign(**{f"is_{mode}": table["alt"] == mode for mode in ("air", "bus", "car")})
    model = ConditionalLogit().fit(table[expected["features"]], table["choice"], groups=table["case"])
    np.testing.assert_allclose(model.coef_, expected["coef"], rtol=1e-8)
    np.testing.assert_allclose(model.std_error_, expected["std_error"], rtol=1e-8)
    assert model.log_likelihood_ == pytest.approx(expected["loglik"], abs=1e-8)


def test_pairs_are_a_logistic_regression_on_differences():
    X, chosen, groups = choices([1, -0.5, 0.2], 200, size=2)
    expected = LogisticRegression(C=1 / (2 * 3.0), fit_intercept=False, solver="newton-cholesky", tol=1e-12)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # scikit-learn 1.10 renames C
        expected.fit(X[::2] - X[1::2], chosen[::2])
    model = ConditionalLogit(3.0, "ridge").fit(X, chosen, groups)
    np.testing.assert_allclose(model.coef_, expected.coef_[0], rtol=1e-8)
    np.testing.assert_allclose(model.predict_proba(X, groups)[::2], expected.predict_proba(X[::2] - X[1::2])[:, 1])
    np.testing.assert_array_equal(model.predict(X, groups)[::2], expected.predict(X[::2] - X[1::2]))
    assert model.score(X, chosen, groups) == pytest.approx(np.log(model.predict_proba(X, groups)[chosen == 1]).mean())


def test_stew_recovers_unequal_weights_and_tends_to_equal_ones():
    truth = np.array([2, -1, 0.25])
    model = ConditionalLogitCV(directions=[1, -1, 1]).fit(*choices(truth, 4000))
    assert (abs(model.coef_ - truth) < 3 * model.std_error_).all()
    spread = np.ptp(model.coef_path_ * model.directions_, axis=1)
    assert (np.diff(spread) < 1e-9).all() and spread[-1] < 1e-3 < 0.5 < model.coef_path_[-1, 0]


def test_separable_choices_give_finite_weights_and_infinite_errors():
    X, _, groups = choices([1, 1], 30)
    chosen = np.eye(4)[(X @ [1, 3]).reshape(-1, 4).argmax(axis=1)].ravel()
    model = ConditionalLogit().fit(X, chosen, groups)
    assert np.isfinite(model.coef_).all() and np.isinf(model.std_error_).all()
    np.testing.assert_array_equal(model.predict(X, groups), chosen)


@pytest.mark.parametrize("directions", ["correlation", "lasso", [1, -1, 1]])
def test_directions_undo_a_flipped_column(directions):
    X, chosen, groups = choices([1, 1, 1], 80)
    plain = ConditionalLogitCV().fit(X, chosen, groups)
    flipped = ConditionalLogitCV(directions=directions).fit(X * [1, -1, 1], chosen, groups)
    np.testing.assert_allclose(flipped.coef_, plain.coef_ * [1, -1, 1])


def test_learned_directions_never_see_the_held_out_sets():
    scores = []
    for seed in range(8):
        data = choices(np.zeros(30), 40, seed=seed)
        model = ConditionalLogitCV(directions="correlation", alphas=[1e6]).fit(*data)
        leaky = ConditionalLogitCV(directions=model.directions_, alphas=[1e6]).fit(*data)
        scores.append([leaky.cv_scores_[0], model.cv_scores_[0]])
    leaky, honest = np.mean(scores, axis=0)
    assert leaky < np.log(4) < honest


def test_a_weight_held_at_zero_has_no_standard_error():
    X, chosen, groups = choices([1, -1], 100)
    model = ConditionalLogit(nonnegative=True).fit(X, chosen, groups)
    alone = ConditionalLogit().fit(X[:, :1], chosen, groups)
    np.testing.assert_allclose([model.coef_, model.std_error_], [[*alone.coef_, 0], [*alone.std_error_, np.nan]])


def test_the_order_of_the_rows_does_not_matter():
    X, chosen, groups = choices([1, 0.3], 30)
    labels, order = np.char.add("set ", groups.astype(str)), np.random.default_rng(1).permutation(len(X))
    shuffled = ConditionalLogitCV().fit(X[order], chosen[order] == 1, labels[order])
    np.testing.assert_allclose(shuffled.coef_, ConditionalLogitCV().fit(X, chosen, labels).coef_)


def test_groups_are_routed_through_a_search():
    X, chosen, groups = choices([2, 0], 100)
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(ConditionalLogit(penalty="ridge"), {"alpha": [1e4, 0.1]}, cv=GroupKFold(3))
        assert search.fit(X, chosen, groups=groups).best_params_ == {"alpha": 0.1}


@pytest.mark.skipif(sklearn.__version__.startswith("1.6."), reason="its searches route nothing to a pipeline's score")
def test_groups_are_routed_through_a_search_and_a_pipeline():
    X, chosen, groups = choices([2, 0], 100)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), ConditionalLogit())
        search = GridSearchCV(pipeline, {"conditionallogit__alpha": [1e4, 0.1]}, cv=GroupKFold(3))
        search.fit(X, chosen, groups=groups)
        assert search.best_estimator_.predict(X, groups=groups).sum() == 100
    assert search.best_params_ == {"conditionallogit__alpha": 0.1}


@pytest.mark.parametrize(
    ("chosen", "groups", "options", "message"),
    [
        ([1, 0, 1, 0], None, {}, "groups is required"),
        ([1, 0, 0, 0], list("aabb"), {}, "choice set b has 0 chosen rows"),
        ([1, 0, 2, 0], list("aabb"), {}, "0 or 1, not 2"),
        ([1, 0, 1, 0], [1, 1, np.nan, np.nan], {}, "missing label"),
        ([1, 0, 1, 0], ["a", "a", None, None], {}, "missing label"),
        ([1, 0, 1, 0], list("aabb"), {"directions": [1, 2, 1, 1]}, r"\+1, -1 or 0"),
        ([1, 0, 1, 0], list("aabb"), {"directions": [1]}, "each of the 4 columns"),
    ],
)
def test_refusals_name_the_cause(chosen, groups, options, message):
    with pytest.raises(ValueError, match=message):
        ConditionalLogit(**options).fit(np.eye(4), chosen, groups)


def test_a_weight_of_two_counts_a_set_twice():
    X, chosen, groups = choices([1, 0.3], 20)
    again = groups < 5
    weighted = ConditionalLogit(1.0).fit(X, chosen, groups, sample_weight=1 + again)
    repeated = ConditionalLogit(1.0).fit(
        np.r_[X, X[again]], np.r_[chosen, chosen[again]], np.r_[groups, ~groups[again]]
    )
    for name in ("coef_", "std_error_", "log_likelihood_"):
        np.testing.assert_allclose(getattr(weighted, name), getattr(repeated, name))
