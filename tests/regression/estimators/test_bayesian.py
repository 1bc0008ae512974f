import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from regression_cases import random_problem
from scipy import stats
from scipy.integrate import quad

from regression import STEWCV, BayesianSTEW
from regression.solvers import posterior

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


class Integrated:
    """The posterior by dense matrices, on a grid over all of g, rho and mu."""

    def __init__(self, X, y, directions, unpenalized=()):
        (n, p), free = X.shape, [*unpenalized, X.shape[1]]
        self.centre, self.scale = X.mean(axis=0), X.std(axis=0)
        Z, d = self.rows(X), np.append(directions, 0.0)
        shrunk = ~np.isin(np.arange(p + 1), free)
        d, self.freedom = d * shrunk, n - len(free)
        left = Z[:, shrunk] - Z[:, free] @ np.linalg.lstsq(Z[:, free], Z[:, shrunk])[0]
        variance, known = (left**2).sum() / n, np.count_nonzero(d) / shrunk.sum()
        odds = np.exp(np.arange(-10.3, 12, 0.8))[:, None]
        rho, sizes = odds / (1 + odds), np.exp(np.arange(-12, 5, 0.12))  # mu, in units of its prior's scale
        self.points = []
        for vt in np.exp(np.arange(-13.1, 27, 0.4)):
            # Beyond a million the likelihood has reached its limit, and dense inverses would lose their digits.
            t, g = min(vt, 1e6) / variance, vt / (1 - rho * known)
            s, r_squared = t * rho / (1 - rho * known), g / (1 + g)
            prior = sum(
                share * stats.beta.pdf(1 / (1 + g), b, a) * stats.beta.pdf(rho, *alike)
                for share, (a, b), alike in posterior.PRIOR
            ) * (r_squared / (1 + g) * rho * (1 - rho))
            # K = I + t ZZ' over the shrunk columns, and the free ones by generalized least squares.
            inverse = np.linalg.inv(np.eye(n) + t * Z[:, shrunk] @ Z[:, shrunk].T)
            information = Z[:, free].T @ inverse @ Z[:, free]
            to_free = np.linalg.solve(information, Z[:, free].T @ inverse)
            M = inverse - inverse @ Z[:, free] @ to_free
            gain = np.zeros((p + 1, n))
            gain[shrunk], gain[free] = t * Z[:, shrunk].T @ M, to_free
            mu = sizes * np.sqrt(s * (y @ M @ y) / self.freedom)
            squares = y @ M @ y - 2 * mu * (y @ M @ Z @ d) + mu**2 * (d @ Z.T @ M @ Z @ d + 1 / s)
            log_volume = np.linalg.slogdet(inverse)[1] - np.linalg.slogdet(information)[1]
            weight = prior * mu / np.sqrt(s) * np.exp(log_volume / 2 - (self.freedom + 1) / 2 * np.log(squares))
            covariance = np.linalg.inv(Z.T @ Z + np.diag(shrunk / t))
            self.points.append((weight.ravel(), mu.ravel(), squares.ravel(), gain @ y, d - gain @ Z @ d, covariance))
        self.total = sum(point[0].sum() for point in self.points)

    def rows(self, X):
        return np.column_stack([(X - self.centre) / self.scale, np.ones(len(X))])

    def moments(self, rows, noise):
        """The mean and the standard deviation of rows @ weights, with or without the noise."""
        first = second = 0
        for weight, mu, squares, base, slope, covariance in self.points:
            a, b, spread = rows @ base, rows @ slope, noise + np.vecdot(rows @ covariance, rows)
            first += weight.sum() * a + weight @ mu * b
            second += weight.sum() * a**2 + 2 * (weight @ mu) * a * b + weight @ mu**2 * b**2
            second += weight @ squares / (self.freedom - 1) * spread
        return first / self.total, np.sqrt(second / self.total - (first / self.total) ** 2)

    def share_below(self, row, value):
        below = 0
        for weight, mu, squares, base, slope, covariance in self.points:
            kept = weight > 1e-9 * self.total
            scale = np.sqrt(squares[kept] / (self.freedom + 1) * (1 + row @ covariance @ row))
            below += weight[kept] @ stats.t.cdf(value, self.freedom + 1, row @ base + mu[kept] * (row @ slope), scale)
        return below / self.total


@pytest.mark.parametrize(
    ("n", "p", "known", "unpenalized"),
    [(12, 4, 4, []), (10, 11, 0, []), (9, 11, 6, [2, 9]), (30, 5, 3, [0]), (10, 66, 40, []), (11, 66, 40, [1, 50])],
)
def test_the_posterior_is_that_of_numerical_integration(n, p, known, unpenalized):
    X, y = random_problem(n + 3, p, noise=2)
    X, y, new = X[:n], y[:n], X[n:]
    directions = np.sign(np.corrcoef(y, X.T)[0, 1:]) * (np.arange(p) < known) * (-1 if n == 30 else 1)
    model = BayesianSTEW(directions, unpenalized=unpenalized).fit(X, y)
    exact = Integrated(X, y, directions, unpenalized)
    coef, std_error = exact.moments(np.eye(p, p + 1) / exact.scale[:, None], noise=0)
    assert_allclose((model.coef_ - coef) / std_error, 0, atol=1e-3)
    assert_allclose(model.std_error_, std_error, rtol=1e-3)
    means, deviations = exact.moments(exact.rows(new), noise=1)
    assert_allclose(np.subtract(model.predict(new, return_std=True), [means, deviations]) / deviations, 0, atol=1e-3)
    low, high = (exact.share_below(exact.rows(new)[0], end) for end in model.predict_interval(new)[0])
    assert high - low == pytest.approx(0.95, abs=0.005)


@pytest.mark.parametrize(("z", "freedom"), [(1.5, 4), (-2, 9), (-30, 5), (-30, 1e6), (-60, 1e6)])
def test_the_truncated_t_also_far_in_its_tail(z, freedom):
    def moment(k):
        def integrand(x):
            return x**k * np.exp(stats.t.logpdf(x - z, freedom) - stats.t.logpdf(z, freedom))

        return quad(integrand, 0, 1)[0] + quad(integrand, 1, np.inf)[0]

    mass, first, second = map(moment, range(3))
    expected = np.log(mass) + stats.t.logpdf(z, freedom), first / mass, second / mass - (first / mass) ** 2
    assert_allclose(np.ravel(posterior._truncated_t(np.array([z], float), freedom)), expected, rtol=3e-3)


def test_intervals_cover_new_rows_and_true_weights():
    rng, rows, weights = np.random.default_rng(0), [], []
    for _ in range(200):
        X, coef = rng.normal(size=(35, 6)), rng.uniform(0, 1, 6)
        y = X @ coef + rng.normal(size=35)
        model = BayesianSTEW([1, 1, 1, 0, 0, 0]).fit(X[:15], y[:15])
        rows.append(np.prod(model.predict_interval(X[15:], level=0.9) - y[15:, None], axis=1) < 0)
        weights.append(np.prod(model.coef_interval(0.9) - coef[:, None], axis=1) < 0)
    assert np.mean(rows) == pytest.approx(0.9, abs=0.025)
    assert np.mean(weights) == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize("sign", [0, 1, -1])
@pytest.mark.parametrize("noise", [0, 1e-4, 1])
def test_many_rows_give_least_squares_whatever_the_directions(sign, noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 4))
    y = X @ [1, 2, 3, 4] + noise * rng.normal(size=len(X))
    model = BayesianSTEW([sign] * 4).fit(X, y)
    assert_allclose(
        model.coef_, np.linalg.lstsq(np.column_stack([X, np.ones(len(X))]), y)[0][:4], atol=1e-3 * noise + 1e-9
    )
    assert_allclose(model.std_error_, noise / len(X) ** 0.5, rtol=0.03, atol=1e-7)


def test_units_do_not_matter_and_nothing_is_random():
    X, y = random_problem(15, 4)
    units, directions = np.array([1e-60, -1, 1e3, 1e60]), np.array([1, -1, 0, 1])
    first = BayesianSTEW(directions).fit(X, y)
    second = BayesianSTEW(directions * np.sign(units)).fit(X[::-1] * units, 1e40 * y[::-1])
    assert_allclose(second.std_error_ * abs(units) / 1e40, first.std_error_)
    assert_allclose(second.predict_interval(X * units) / 1e40, first.predict_interval(X))
    assert_array_equal(
        pickle.loads(pickle.dumps(first)).predict_interval(X), BayesianSTEW(directions).fit(X, y).predict_interval(X)
    )


@pytest.mark.parametrize("directions", [None, [1, 1, 0]])
def test_awkward_data(directions):
    (X, y), model = random_problem(12, 3), BayesianSTEW(directions)
    assert_allclose(model.fit(X, np.full(12, 0.1)).predict_interval(X), 0.1)
    assert_array_equal(model.coef_, 0)
    # With nothing to predict from, it is the textbook interval around a mean.
    expected = stats.t.interval(0.95, 11, y.mean(), y.std(ddof=1) * np.sqrt(1 + 1 / 12))
    assert_allclose(model.fit(np.ones((12, 3)), y).predict_interval(X)[0], expected)
    assert np.isinf(model.std_error_).all()
    low, high = model.fit(X[:2], y[:2]).predict_interval(X).T
    assert np.isfinite([low, high]).all() and (low < y[:2].min()).all() and (high > y[:2].max()).all()
    assert np.isinf(model.std_error_).all() and np.isfinite(model.coef_).all()
    twins = BayesianSTEW(directions, unpenalized=[0, 1]).fit(X[:, [0, 0, 1]], y)
    assert_array_equal(np.isinf(twins.std_error_), [True, True, False])


def test_refusals():
    X, y = random_problem(12, 3)
    frame = pd.DataFrame(X, columns=["size", "age", "rooms"])
    assert_array_equal(BayesianSTEW({"age": -1}).fit(frame, y).directions_, [0, -1, 0])
    for cause, attempt in {
        "no 'sise'": lambda: BayesianSTEW({"sise": 1}).fit(frame, y),
        "no 3 among 0 to 2": lambda: BayesianSTEW({3: 1}).fit(X, y),
        "known beforehand": lambda: BayesianSTEW("auto").fit(X, y),
        "at least 2 rows": lambda: BayesianSTEW().fit(X, y, np.full(12, 1 / 12)),
        "at least 4 rows": lambda: BayesianSTEW(unpenalized=[0, 1]).fit(X[:3], y[:3]),
        "add up to": lambda: BayesianSTEW().fit(X, y, 1e20),
        "level must": lambda: BayesianSTEW().fit(X, y).predict_interval(X, 95),
        "not fitted": lambda: BayesianSTEW().predict_interval(X),
    }.items():
        with pytest.raises(ValueError, match=cause):
            attempt()


def test_a_wide_fit_takes_no_more_memory_than_tuning():
    data, peaks = random_problem(100, 2000), []
    for model in (BayesianSTEW(np.ones(2000)), STEWCV()):
        tracemalloc.start()
        model.fit(*data)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[0] <= peaks[1]
