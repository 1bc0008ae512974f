import subprocess
import sys
import tracemalloc
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from regression_cases import dense_stew, directed, random_problem, reference_case
from scipy.optimize import lsq_linear
from sklearn.base import clone, is_classifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, PredefinedSplit, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from regression import STEW, STEWCV, BayesianSTEW, EqualWeights, LogisticSTEW, LogisticSTEWCV, TotalVariation
from regression.rivals import impute_means
from regression.solvers.folds import assign_folds
from regression.studies.datasets import load_data_set

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::sklearn.exceptions.ConvergenceWarning")

MODELS = [STEW(), STEW(q=1), STEWCV(), STEWCV(q=1), EqualWeights(), TotalVariation()]
OTHER_MODELS = [BayesianSTEW(), BayesianSTEW({0: 1}), LogisticSTEW(), LogisticSTEWCV()]
every_model = pytest.mark.parametrize("model", [*MODELS, STEW(alpha=0), STEW(directions="lasso")], ids=repr)
seeds = st.integers(0, 2**32)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("model", [*MODELS, *OTHER_MODELS], ids=repr)
def test_scikit_learn_contract(model):
    flawed = {}
    if sklearn.__version__.startswith("1.6.") and is_classifier(model):
        reason = "this version merges three classes into two in different ways for the two fits"
        flawed = {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}
    check_estimator(model, expected_failed_checks=flawed)


def test_light_modules_load_no_heavy_library():
    code = "import sys, regression.storage, regression.studies.commands; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"sklearn", "scipy", "pandas", "matplotlib", "joblib"} & set(loaded)


@pytest.mark.parametrize("name", ["stew_rent", "stew_diabetes_first8"])
def test_matches_cvxpy(reference_dir, name):
    case, X, y = reference_case(reference_dir, name)
    assert_array_equal(EqualWeights().fit(X, y).directions_, case["directions"])
    assert_allclose(EqualWeights().fit(X, y).coef_ * case["directions"], case["equal_weight"], atol=1e-12)
    for key, fit in case["fits"].items():
        model = STEW(q=int(key[-1])) if key.startswith("stew") else TotalVariation(order=fit["order"])
        expected = np.array(fit["coef"]) * case["directions"]
        one_by_one = [model.set_params(alpha=alpha).fit(X, y).coef_ for alpha in fit["lambdas"]]
        assert_allclose(one_by_one, expected, rtol=0, atol=1e-8)
        assert_allclose(model.path(X, y, fit["lambdas"])[1], expected, rtol=0, atol=1e-8)


@given(seeds, st.integers(3, 40), st.sampled_from([1, 2, 7, 30, 80]), st.floats(1e-3, 1e4), st.booleans())
def test_closed_form(seed, n, p, alpha, learn):
    X, y = random_problem(n, p, seed)
    directions = None if learn else np.random.default_rng(seed).choice([-1, 1], p)
    model = STEW(alpha, directions="correlation" if learn else directions).fit(X, y)
    coef, intercept = dense_stew(X, y, alpha, directions)
    assert_allclose(model.coef_, coef, rtol=1e-6, atol=1e-8)
    assert model.intercept_ == pytest.approx(intercept, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("shape", [(30, 4), (10, 70)])
def test_raw_columns_without_intercept(shape):
    X, y = random_problem(*shape)
    X[:, 0], p = 1, shape[1]
    model = STEW(2.0, directions=np.ones(p), standardize=False, fit_intercept=False).fit(X, y)
    assert_allclose(model.coef_, np.linalg.solve(X.T @ X + 2 * (p * np.eye(p) - 1), X.T @ y), atol=1e-8)
    assert model.intercept_ == 0


@given(seeds, st.integers(2, 25), st.sampled_from([2, 3, 6, 12, 66]), st.floats(-4, 0), st.booleans(), st.booleans())
def test_fused_weights_are_optimal(seed, n, p, log_share, chain, duplicate):
    """At the optimum the gradient is a mix of the pairs' signs, where a fused pair may take any value in [-1, 1]."""
    p = p if chain else min(p, 15)
    X, y = random_problem(n, p, seed)
    if duplicate:
        X[:, 1] = -2 * X[:, 0]
    order = np.random.default_rng(seed).permutation(p)
    model = (TotalVariation(order=order) if chain else STEW(q=1)).set_params(directions="correlation")
    alpha = max(model.path(X, y)[0][-1] * 10**log_share, 1e-6)
    Z, centred, back = directed(X, y)
    w = model.set_params(alpha=alpha).fit(X, y).coef_ / back.diagonal()
    pairs = np.array(
        [np.eye(p)[i] - np.eye(p)[j] for i, j in (pairwise(order) if chain else combinations(range(p), 2))]
    )
    fused = np.abs(pairs @ w) < 1e-12
    rest = 2 * Z.T @ (centred - Z @ w) / alpha - np.sign(pairs @ w)[~fused] @ pairs[~fused]
    if fused.any():
        rest = lsq_linear(pairs[fused].T, rest, bounds=(-1, 1), method="bvls", tol=1e-13).fun
    assert np.abs(rest).max() < 1e-5


@pytest.mark.parametrize("model", [STEW(), STEW(q=1), TotalVariation()], ids=repr)
@pytest.mark.parametrize("shape", [(60, 6), (12, 70)])
def test_a_path_ends_at_equal_weights(model, shape):
    X, y = random_problem(*shape)
    alphas, coefs, intercepts = model.path(X, y)
    limit = EqualWeights().fit(X, y).coef_
    assert len(alphas) == 100
    assert_allclose(np.diff(np.log(alphas)), np.log(alphas[1] / alphas[0]))
    assert_allclose(coefs[-1], limit, rtol=2e-3)
    assert not np.allclose(coefs[-10], limit, rtol=1e-5)
    middle = clone(model).set_params(alpha=alphas[40]).fit(X, y)
    assert_allclose(X @ coefs[40] + intercepts[40], middle.predict(X), atol=1e-7)
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize("q", [1, 2])
def test_no_penalty_is_least_squares(q):
    X, y = random_problem(40, 5)
    expected = np.linalg.lstsq(np.column_stack([X, np.ones(40)]), y)[0]
    assert_allclose(STEW(alpha=0, q=q).fit(X, y).coef_, expected[:-1], rtol=1e-9)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((23, 5), {}),
        ((7, 9), {}),
        ((12, 70), {}),
        ((23, 5), {"q": 1}),
        ((12, 70), {"q": 1}),
        ((23, 5), {"fit_intercept": False}),
        ((23, 5), {"standardize": False, "directions": [1, -1, 1, 1, -1]}),
        ((14, 5), {"directions": "lasso", "cv": KFold(3), "alphas": [5.0]}),
        ((23, 5), {"cv": ShuffleSplit(3, test_size=5, random_state=0)}),
    ],
)
def test_cross_validation_equals_refitting_in_each_fold(shape, options):
    X, y = random_problem(*shape, noise=4)
    X[:, 0] = np.arange(len(y)) == 3  # constant on one fold's training rows
    model = STEWCV(**options).fit(X, y)
    plain = STEW(**{name: value for name, value in options.items() if name not in ("cv", "alphas")})
    for fold, (train, test) in enumerate(options.get("cv", PredefinedSplit(assign_folds(X, y))).split(X)):
        _, coefs, intercepts = plain.path(X[train], y[train], model.alphas_)
        errors = ((X[test] @ coefs.T + intercepts - y[test, None]) ** 2).mean(axis=0)
        assert_allclose(model.mse_path_[:, fold], errors, rtol=1e-6, atol=1e-9)
    assert_allclose(model.coef_, plain.set_params(alpha=model.alpha_).fit(X, y).coef_, atol=1e-8)


def test_agrees_with_grid_search_in_a_pipeline():
    X, y = random_problem(30, 6, noise=3)
    alphas = np.geomspace(0.01, 100, 7)
    pipeline = make_pipeline(SimpleImputer(), STEW())
    search = GridSearchCV(pipeline, {"stew__alpha": alphas}, cv=5, scoring="neg_mean_squared_error").fit(X, y)
    assert STEWCV(alphas=alphas, cv=5).fit(X, y).alpha_ == search.best_params_["stew__alpha"]
    assert STEWCV(cv=GroupKFold(3)).fit(X, y, groups=np.arange(30) // 5).mse_path_.shape == (100, 3)


@every_model
def test_units_do_not_matter(model):
    X, y = random_problem(25, 5)
    units = np.array([1e-60, -1, 1e3, -1e60, 1])
    other = X * units + [0, 1e6, 0, 0, -50]
    first, second = clone(model).fit(X, y), clone(model).fit(other, y)
    assert_allclose(second.coef_ * units, first.coef_, rtol=1e-7)
    assert_allclose(second.predict(other), first.predict(X), atol=1e-7)


@every_model
def test_degenerate_data(model):
    X, y = random_problem(20, 4)
    padded = clone(model).fit(np.insert(X, [0, 2], [0.1, 1e9 / 3], axis=1), y)
    assert_allclose(padded.coef_, np.insert(clone(model).fit(X, y).coef_, [0, 2], 0), rtol=1e-7)
    assert_allclose(clone(model).fit(X[:2], y[:2]).predict(X[:2]), y[:2])
    assert_allclose(clone(model).fit(np.ones((20, 3)), y).predict(X[:, :3]), y.mean())
    assert_allclose(clone(model).fit(X, np.full(20, 0.1)).predict(X), 0.1)
    twins = clone(model).fit(X[:, [0, 0, 1, 2]], y).coef_
    assert twins[0] == pytest.approx(twins[1]) or isinstance(model, TotalVariation)
    wide, target = random_problem(5, 90)
    assert clone(model).fit(wide, target).score(wide, target) > 0


@pytest.mark.parametrize("q", [1, 2])
def test_directed_columns_that_cancel(q):
    x = np.arange(9.0) / 7
    model = STEW(1e-9, q=q, directions=[1, 1]).fit(np.column_stack([x, -x]), 2 * x)
    assert_allclose(model.predict(np.column_stack([x, -x])), 2 * x, atol=1e-6)
    assert_array_equal(EqualWeights(directions=[1, 1]).fit(np.column_stack([x, -x]), 2 * x).coef_, 0)


@every_model
def test_exact_dependencies_of_schooling(reference_dir, model):
    data = load_data_set("schooling", reference_dir / "data" / "regression")
    X = impute_means(data.X)
    fitted = clone(model).fit(X, data.y)
    assert fitted.score(X, data.y) > 0.15
    assert np.abs(fitted.coef_ * X.std(axis=0)).max() < data.y.std()


def test_lasso_directions_see_past_a_misleading_correlation():
    rng = np.random.default_rng(0)
    a, b, idle = rng.normal(size=(3, 300))
    X = np.column_stack([a, a + 0.5 * b, idle])
    y = 3 * X[:, 0] - X[:, 1]
    assert_array_equal(STEW(directions="correlation").fit(X, y).directions_[:2], [1, 1])
    assert_array_equal(STEW(directions="lasso").fit(X, y).directions_, [1, -1, np.sign(np.corrcoef(idle, y)[0, 1])])


def test_data_frames_take_names():
    X, y = random_problem(20, 3)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    expected = TotalVariation(order=[2, 0, 1], directions=[1, -1, -1]).fit(X, y).coef_
    for signs in ({"c": -1, "b": -1, "a": 1}, pd.Series({"c": -1, "b": -1, "a": 1}), pd.Series([1, -1, -1])):
        assert_allclose(TotalVariation(order=["c", "a", "b"], directions=signs).fit(frame, y).coef_, expected)
    with pytest.raises(ValueError, match="there is no 'd'"):
        STEW(directions={"a": 1, "b": 1, "d": 1}).fit(frame, y)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_odd_arrays(model):
    X, y = (np.round(10 * part) for part in random_problem(15, 4))
    expected = clone(model).fit(X, y).coef_
    for odd in (X.astype(">f8"), X.astype(np.int16), np.asfortranarray(X), X.repeat(2, 1)[:, ::2], X.astype(object)):
        odd.flags.writeable = False
        assert_allclose(clone(model).fit(odd, y.astype(">i4")).coef_, expected)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        *((STEW(alpha=alpha), "alpha must") for alpha in (-1, np.nan, np.inf, "1", None)),
        (STEW(q=3), "q must"),
        (STEW(standardize="no"), "standardize must"),
        *((STEW(directions=signs), "directions must") for signs in ("up", [1, 1], [1, 2, 1], ["a", "b", "c"])),
        *((STEWCV(alphas=alphas), "alphas must") for alphas in ([], [-1], 5, ["a"], [np.nan])),
        (STEWCV(cv=[]), "at least one split"),
        *((TotalVariation(order=order), "order must") for order in ([0, 1], [0, 1, 1], [1, 2, 3], "abc")),
    ],
    ids=repr,
)
def test_bad_arguments_name_their_cause(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(*random_problem(10, 3))


def test_raw_columns_of_far_apart_scales_are_refused():
    X, y = random_problem(20, 2)
    with pytest.raises(ValueError, match="scales differ"):
        STEW(standardize=False).fit(X / X.std(axis=0) * [1, 1e8], y)


@pytest.mark.parametrize("factor", [1e-200, 1e200])
@pytest.mark.parametrize("shape", [(30, 3), (5, 70)])
def test_values_whose_squares_leave_the_range_are_refused(factor, shape):
    X, y = random_problem(*shape)
    with pytest.raises(ValueError, match="rescale"):
        STEWCV().fit(X * factor, y)


@pytest.mark.parametrize(("shape", "times"), [((50_003, 20), 1), ((100, 2000), 10)])
def test_memory_stays_near_the_data(shape, times):
    X, y = random_problem(*shape)
    tracemalloc.start()
    model = STEWCV().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < times * X.nbytes
    if shape[0] > shape[1]:  # these rows span several blocks
        assert_allclose(model.coef_, dense_stew(X, y, model.alpha_, model.directions_)[0], rtol=1e-8)
