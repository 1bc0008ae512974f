import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import null_space
from scipy.stats import multivariate_normal
from sklearn.utils.estimator_checks import check_estimator

from regression import two_group
from regression.cli import app
from regression.solvers.folds import assign_folds
from regression.terminal import run_command
from regression.two_group import GroupBayesianRidge, GroupRidgeCV, cases
from regression.two_group.evidence import Evidence
from regression.two_group.grouped_ridge import GroupedRidge

PARTS = ("train_x", "train_y", "test_x", "test_y")


def sample(n, widths, seed=0, noise=0.5):
    rng = np.random.default_rng(seed)
    X = rng.normal(1, 1, (n, len(widths)))
    return X, 2 + X @ rng.normal(0, widths) + rng.normal(0, noise, n)


def naive_ridge(X, y, penalties):
    rows = np.vstack([X - X.mean(axis=0), np.diag(np.sqrt(penalties))])
    coef = np.linalg.lstsq(rows, np.r_[y - y.mean(), np.zeros(len(penalties))], rcond=1e-10)[0]
    return lambda new: y.mean() + (new - X.mean(axis=0)) @ coef


@pytest.mark.parametrize("name", ["synthetic1", "synthetic2"])
def test_the_four_tables_agree_with_r(reference_dir, name):
    r = json.loads((reference_dir / f"reference/regression/two_group_{name}.json").read_text())
    data = cases.read_cases([reference_dir / f"data/two_group/{name}_{part}.txt" for part in PARTS], r["p1"])
    training, test, priors = data[:3], data[3:], (r["omega0"], r["omegas"], r["sigmas"])
    found = {
        "cv_error": two_group.ridge_cv_errors(*training, r["lambdas"]),
        "test_error": two_group.ridge_test_errors(*training, r["lambdas"], *test),
        "log_marginal_likelihood": two_group.bayes_log_marginal_likelihood(*training, *priors),
        "bayes_test_error": two_group.bayes_test_errors(*training, *priors, *test),
    }
    for key, table in found.items():
        np.testing.assert_allclose(table, r[key], rtol=1e-11)


@given(st.integers(2, 23), st.integers(1, 30), st.floats(0, 1), st.booleans())
def test_the_four_tables_agree_with_the_definitions_at_any_shape(n, p, share, degenerate):
    (X, y), p1 = sample(n + 4, [1] * p, seed=n), round(share * p)
    if degenerate:
        X[:, 0], X[:, p // 2] = X[:, -1], 0.1
    X, y, X_test, y_test = X[:n], y[:n], X[n:], y[n:]
    grid = [0, 1.5]
    cv, test = two_group.ridge_cv_errors(X, y, p1, grid), two_group.ridge_test_errors(X, y, p1, grid, X_test, y_test)
    evidence = two_group.bayes_log_marginal_likelihood(X, y, p1, 3, grid, [0.7])
    bayes = two_group.bayes_test_errors(X, y, p1, 3, grid, [0.7], X_test, y_test)
    for i, j in product(range(2), repeat=2):
        each = np.repeat([grid[i], grid[j]], [p1, p - p1])
        folds = np.array_split(np.arange(n), min(n, 10))
        held_out = [naive_ridge(np.delete(X, fold, 0), np.delete(y, fold), each)(X[fold]) for fold in folds]
        assert cv[i, j] == pytest.approx(np.mean((np.concatenate(held_out) - y) ** 2))
        assert test[i, j] == pytest.approx(np.mean((naive_ridge(X, y, each)(X_test) - y_test) ** 2))
        covariance = 9 + X * each**2 @ X.T + 0.49 * np.eye(n)
        assert evidence[i, j, 0] == pytest.approx(multivariate_normal(cov=covariance).logpdf(y))
        means = (9 + X_test * each**2 @ X.T) @ np.linalg.solve(covariance, y)
        assert bayes[i, j, 0] == pytest.approx(np.mean((means - y_test) ** 2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: two_group.ridge_cv_errors(X, y, 4, [1]), "p1 must"),
        (lambda X, y: two_group.ridge_cv_errors(X, y, 1, [-1]), "lambdas must"),
        (lambda X, y: two_group.ridge_cv_errors(X, y, 1, range(1000)), "limit"),
        (lambda X, y: two_group.ridge_cv_errors(X * 1e200, y, 1, [1]), "rescale"),
        (lambda X, y: two_group.ridge_test_errors(X, y, 1, [1], X[:, :2], y), "test cases have 2 inputs"),
        (lambda X, y: two_group.bayes_log_marginal_likelihood(X, y, 1, 1, [1], [0]), "sigmas must"),
        (lambda X, y: GroupRidgeCV([0, 1]).fit(X, y), "each of the 3 columns"),
    ],
)
def test_refusals_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(*sample(5, [1, 1, 1]))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [GroupRidgeCV(), GroupBayesianRidge()])
def test_scikit_learns_checks(estimator):
    check_estimator(estimator)


def test_the_ridge_estimator_takes_the_best_of_the_table():
    X, y = sample(30, [2, 0, 2, 0, 0])
    lambdas = [0.1, 3, 100]
    model = GroupRidgeCV(list("ababb"), lambdas).fit(X, y)
    by_fold = assign_folds(X, y).argsort()  # the four functions fold consecutive rows
    table = two_group.ridge_cv_errors(X[by_fold][:, [0, 2, 1, 3, 4]], y[by_fold], 2, lambdas)
    i, j = np.unravel_index(table.argmin(), table.shape)
    assert model.lambdas_.tolist() == [lambdas[i], lambdas[j]] and model.cv_error_ == pytest.approx(table.min())
    np.testing.assert_allclose(model.predict(X), naive_ridge(X, y, model.lambdas_[[0, 1, 0, 1, 1]])(X))


def test_both_estimators_find_the_groups_that_matter():
    groups = np.repeat(range(4), 6)
    X, y = sample(80, np.array([1.0, 0, 1, 0])[groups])
    lambdas, omegas = GroupRidgeCV(groups).fit(X, y).lambdas_, GroupBayesianRidge(groups).fit(X, y).omegas_
    assert lambdas[::2].max() * 10 < lambdas[1::2].min() and omegas[::2].min() > 5 * omegas[1::2].max()


@pytest.mark.parametrize("sizes", [(3, 4), (3, 40)])
def test_the_bayesian_estimator_is_the_best_gaussian_process(sizes):
    groups = np.repeat([0, 1], sizes)
    X, y = sample(30, np.array([1.0, 0.2])[groups])
    X, y, new = X[:25], y[:25], X[25:]
    model, contrasts = GroupBayesianRidge(groups).fit(X, y), null_space(np.ones((1, 25)))

    def evidence(first, second, sigma):
        covariance = X * np.array([first, second])[groups] ** 2 @ X.T + sigma**2 * np.eye(25)
        return multivariate_normal(cov=contrasts.T @ covariance @ contrasts).logpdf(y @ contrasts)

    best = np.r_[model.omegas_, model.sigma_]
    assert model.log_marginal_likelihood_ == pytest.approx(evidence(*best))
    assert all(evidence(*best * (1 + step)) < evidence(*best) + 1e-6 for step in np.r_[np.eye(3), -np.eye(3)] / 20)

    def kernel(a, b):
        return 1e7 + a * model.omegas_[groups] ** 2 @ b.T

    gain = np.linalg.solve(kernel(X, X) + model.sigma_**2 * np.eye(25), kernel(X, new)).T
    deviations = np.sqrt(np.diag(kernel(new, new) - gain @ kernel(X, new)) + model.sigma_**2)
    means, wider = model.predict(new, return_std=True)
    np.testing.assert_allclose(means, gain @ y, rtol=1e-4)
    assert (deviations < wider).all() and (wider < 2 * deviations).all()  # the widths and the noise are not known


def dense_deviance(X, y, penalties):
    """-2 log density of y's contrasts at the most likely noise, for each row of penalties on the columns."""
    contrasts = null_space(np.ones((1, len(y))))
    Z, z, freedom = contrasts.T @ X, y @ contrasts, len(y) - 1
    covariances = np.eye(freedom) + Z / penalties[:, None] @ Z.T
    variances = np.linalg.solve(covariances, z) @ z / freedom
    return freedom * (np.log(2 * np.pi * variances) + 1) + np.linalg.slogdet(covariances)[1]


@pytest.mark.parametrize(("n", "sizes"), [(30, (1, 2, 3)), (6, (4, 9)), (70, (45, 15)), (20, (5,))])
def test_the_deviance_along_each_line_is_that_of_the_gaussian_process(n, sizes):
    groups = np.repeat(range(len(sizes)), sizes)
    X, y = sample(n, np.ones(len(groups)))
    evidence, logs = Evidence(GroupedRidge(X, y, groups, len(sizes))), [0.5, 2.0, -1.0][: len(sizes)]
    for group, line in enumerate(evidence._lines()):
        usual = abs(evidence.axes[group]) < 10
        penalties = np.exp(np.where(groups == group, evidence.axes[group][usual, None], np.take(logs, groups)))
        assert np.ptp(line.deviances(logs)[usual] - dense_deviance(X, y, penalties)) < 1e-6


@pytest.mark.parametrize("seed", range(20))
def test_no_point_of_a_fine_grid_is_more_likely_than_the_bayesian_fit(seed):
    groups = np.repeat([0, 1], [2 + seed % 5, 6])
    X, y = sample(8 + seed % 7, np.array([1, seed % 3 / 4])[groups], seed)
    grid = np.array(list(product(np.geomspace(1e-4, 1e6, 40), repeat=2)))
    best = -dense_deviance(X, y, grid[:, groups]).min() / 2
    assert GroupBayesianRidge(groups).fit(X, y).log_marginal_likelihood_ > best - 1e-5


def test_ridge_tables_of_many_columns_agree_with_the_definition():
    X, y = sample(90, [1] * 60)
    (found,) = np.diagonal(two_group.ridge_test_errors(X[:80], y[:80], 25, [0.5, 7], X[80:], y[80:]), 1)
    assert found == pytest.approx(np.mean((naive_ridge(X[:80], y[:80], [0.5] * 25 + [7] * 35)(X[80:]) - y[80:]) ** 2))


@pytest.mark.parametrize(
    "text",
    ['"a" "b c"\n1 2\n3 4e0\n', '\ufeff# note\r\na\t"b c"\r\n\r\n"r 1" 1 2 # why\r\n"2"  3 4', "1 2\n3 4\n"],
)
def test_inputs_are_read_as_r_reads_them(tmp_path, text):
    (tmp_path / "x").write_text(text, encoding="utf-8")
    names, X = cases.read_inputs(tmp_path / "x")
    assert names == (["a", "b c"] if "a" in text else []) and X.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("part", "text", "message"),
    [
        ("train_x", "a b\n1 2\n3 NA\n", "train_x: line 3: 'NA' is not a finite number"),
        ("train_x", "a b\n1 2\n3\n", "line 3 has 1 fields, not 2"),
        ("train_x", "a b\n", "no cases"),
        ("train_x", "a,b\n1,2\n3,4\n", "'1,2' is not"),
        ("test_x", "a c\n1 2\n3 4\n", "do not match by name: see 'b'"),
        ("train_y", "1 2\n3", "2 cases, but .* 3 responses"),
        ("test_y", "", "empty"),
    ],
)
def test_wrong_files_are_refused(tmp_path, part, text, message):
    for name in PARTS:
        (tmp_path / name).write_text(text if name == part else "a b\n1 2\n3 4\n" if "x" in name else "1 2")
    with pytest.raises(ValueError, match=message):
        cases.read_cases([tmp_path / name for name in PARTS], 1)


def test_the_command_reports_on_files(tmp_path, capsys):
    X, y = sample(530, [0] * 20 + [1] * 3)
    table, files = pd.DataFrame(X).add_prefix("x"), [tmp_path / name for name in PARTS]
    files[2] = files[2].with_suffix(".csv")
    table[:30].to_csv(files[0], sep=" ", index_label=False)
    table[30:].iloc[:, ::-1].to_csv(files[2])
    np.savetxt(files[1], y[:30])
    np.savetxt(files[3], y[30:].reshape(-1, 5))
    options = ["--p1", "20", "--out", str(tmp_path / "out"), "--lambdas", "0", "1", "99", "--omegas", "0.01", "1"]
    assert run_command(app, ["two-group", *map(str, files), *options]) == 0
    errors = pd.read_csv(tmp_path / "out/ridge_test_errors.csv").set_index(["lambda1", "lambda2"])
    expected = np.mean((naive_ridge(X[:30], y[:30], [99] * 20 + [1] * 3)(X[30:]) - y[30:]) ** 2)
    assert errors.loc[(99, 1), "mean_squared_error"] == pytest.approx(expected)
    report = (tmp_path / "out/report.md").read_text(encoding="utf-8")
    assert report in capsys.readouterr().out and "stand-in" not in report
    assert "They agree about the groups: cross-validation shrinks group 1 more" in report
    assert "regularization?** The test error is lower" in report and "beat one?** The test error is lower" in report


def test_the_command_calls_its_own_data_stand_ins(tmp_path):
    assert run_command(app, ["two-group", "--out", str(tmp_path), "--lambdas", "1", "--omegas", "1"]) == 0
    report = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert "generated stand-ins" in report and "beat one?** The test error is the same" in report
    assert (len(list(tmp_path.glob("*.csv"))), len(list(tmp_path.glob("*.png")))) == (4, 2)
    assert run_command(app, ["two-group", "--out", str(tmp_path), "--p1", "3"]) == 1
