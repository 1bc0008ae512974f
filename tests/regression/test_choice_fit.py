import itertools
import signal
import subprocess
import sys
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from regression import choice_fit
from regression.choice_fit import ChoiceSets
from regression.solvers.kernels import _kernel_baseline
from regression.solvers.penalty import stew_matrix

pytestmark = pytest.mark.filterwarnings("error")
PAPER_ALPHAS = np.r_[0, np.logspace(-8, 4, 99)]


def simulate(seed, sets, p, largest=6, noise=1.0):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, largest + 1, sets)
    blocks = [rng.integers(-3, 4, (size, p)).astype(float) for size in sizes]
    truth = rng.normal(0.2, 0.4, p)
    chosen = [np.eye(len(x))[np.argmax(x @ truth + noise * rng.gumbel(size=len(x)))] for x in blocks]
    return np.vstack(blocks), np.concatenate(chosen), sizes


def split(X, chosen, sizes):
    return list(zip(np.split(X, np.cumsum(sizes)[:-1]), np.split(chosen, np.cumsum(sizes)[:-1]), strict=True))


def naive_objective(b, pairs, alpha=0.0, penalty="none", weights=None):
    """The definition, and its gradient."""
    value, gradient = 0.0, np.zeros(len(b))
    for (x, t), w in zip(pairs, np.ones(len(pairs)) if weights is None else weights, strict=True):
        value += w * (logsumexp(x @ b) - t @ x @ b)
        gradient += w * (softmax(x @ b) - t) @ x
    if penalty == "ridge":
        return value + alpha * b @ b, gradient + 2 * alpha * b
    if penalty == "stew":
        gaps = b[:, None] - b
        return value + alpha * (gaps**2).sum() / 2, gradient + 2 * alpha * gaps.sum(axis=1)
    return value, gradient


def test_the_penalty_matrix_sums_the_squared_gaps():
    b = np.array([3.0, -1, 0.5, 2])
    assert b @ stew_matrix(4) @ b == sum((u - v) ** 2 for u, v in itertools.combinations(b, 2))


@pytest.mark.parametrize("nonnegative", [False, True])
@pytest.mark.parametrize("penalty", ["none", "ridge", "stew"])
def test_soft_weighted_fit_agrees_with_a_general_optimizer(penalty, nonnegative):
    X, chosen, sizes = simulate(1, 15, 5)
    soft = 0.8 * chosen + np.repeat(0.2 / sizes, sizes)
    weights = np.random.default_rng(0).uniform(0, 7, 15)
    expected = minimize(
        naive_objective,
        np.zeros(5),
        (split(X, soft, sizes), 2.0, penalty, weights),
        jac=True,
        method="L-BFGS-B",
        bounds=[(0 if nonnegative else None, None)] * 5,
        options={"ftol": 1e-16, "gtol": 1e-9},
    ).x
    found = ChoiceSets(X, soft, sizes, weights).fit(2.0, penalty=penalty, nonnegative=nonnegative)
    np.testing.assert_allclose(found, expected, atol=1e-6)
    assert found.min() == 0 if nonnegative else found.min() < 0


@settings(max_examples=100)
@given(
    st.integers(0, 10**6),
    st.integers(1, 12),
    st.integers(1, 11),
    st.sampled_from([2, 5, 60]),
    st.sampled_from([0, 1e-8, 1e-3, 1, 1e4]),
    st.sampled_from(["stew", "ridge"]),
    st.booleans(),
)
def test_fits_are_optimal_wherever_they_start(seed, count, p, largest, alpha, penalty, nonnegative):
    data = simulate(seed, count, p, largest, noise=0.3)
    sets, options = ChoiceSets(*data), {"penalty": penalty, "nonnegative": nonnegative}
    coef = sets.fit(alpha, **options)
    gradient = naive_objective(coef, split(*data), alpha, penalty)[1]
    assert abs(np.where(nonnegative & (coef == 0), np.minimum(gradient, 0), gradient)).max() < 1e-6
    assert not nonnegative or coef.min() >= 0
    assert sets.log_likelihood(coef) == pytest.approx(-naive_objective(coef, split(*data))[0], abs=1e-11)
    start = np.random.default_rng(seed).normal(0, 30, p)
    np.testing.assert_allclose(sets.fit(alpha, start=start, **options), coef, atol=1e-3)


@pytest.mark.parametrize("nonnegative", [False, True])
@pytest.mark.parametrize("scoring", ["error", "log_loss"])
@pytest.mark.parametrize("count", [3, 14])
def test_cross_validation_agrees_with_separate_fits(count, scoring, nonnegative):
    data = simulate(2, count, 8, 34, noise=0.5)
    pairs, folds, picks = split(*data), min(count, 10), slice(9, None, 9)
    expected = np.zeros(len(PAPER_ALPHAS[picks]))
    for fold in range(folds):
        xs, ts = zip(*(pair for i, pair in enumerate(pairs) if i % folds != fold), strict=True)
        training = ChoiceSets(np.vstack(xs), np.concatenate(ts), list(map(len, ts)))
        for i, alpha in enumerate(PAPER_ALPHAS[picks]):
            b = training.fit(alpha, nonnegative=nonnegative)
            for x, t in pairs[fold::folds]:
                tied = x @ b > (x @ b).max() - 1e-11
                expected[i] += 1 - t[tied].mean() if scoring == "error" else logsumexp(x @ b) - t @ x @ b
    sets = ChoiceSets(*data)
    best = sets.cross_validate(PAPER_ALPHAS, scoring=scoring, nonnegative=nonnegative)
    np.testing.assert_allclose(best.scores[picks], expected / count, rtol=1e-3)
    assert best.alpha == PAPER_ALPHAS[best.scores < best.scores.min() + 1e-12].max()
    np.testing.assert_array_equal(best.coef, sets.fit(best.alpha, nonnegative=nonnegative))


def test_rows_that_tie_share_the_credit():
    best = ChoiceSets(np.ones((8, 2)), [1, 0, 0, 0] * 2, [4, 4]).cross_validate([0, 5, 1])
    assert (best.alpha, best.scores.tolist()) == (5, [0.75] * 3)


def test_kernels_and_threads_give_the_same_bits(monkeypatch):
    sets = ChoiceSets(*simulate(3, 20, 7, 60))
    usual = sets.cross_validate(PAPER_ALPHAS, scoring="log_loss")
    monkeypatch.setattr(choice_fit, "kernel", _kernel_baseline)
    other = sets.cross_validate(PAPER_ALPHAS, scoring="log_loss", threads=3)
    assert (usual.scores.tolist(), usual.coef.tolist()) == (other.scores.tolist(), other.coef.tolist())


@pytest.mark.parametrize("alpha", [1e8, 1e15, 1e40])
def test_a_huge_penalty_gives_the_best_equal_weights(alpha):
    X, chosen, sizes = simulate(4, 50, 6)
    common = ChoiceSets(X.sum(axis=1, keepdims=True), chosen, sizes).fit()[0]
    np.testing.assert_allclose(ChoiceSets(X, chosen, sizes).fit(alpha), common, atol=1e-6)


def test_units_offsets_and_outlying_cells_do_not_matter():
    X, chosen, sizes = simulate(5, 200, 3)
    coef, units = ChoiceSets(X, chosen, sizes).fit(), np.array([1e-9, 1, 1e12])
    np.testing.assert_allclose(ChoiceSets((X + 1e6) * units, chosen, sizes).fit() * units, coef, rtol=1e-7)
    unavailable = np.insert(X, np.cumsum(sizes), -1e8 * np.sign(coef), axis=0)
    found = ChoiceSets(unavailable, np.insert(chosen, np.cumsum(sizes), 0), sizes + 1).fit()
    np.testing.assert_allclose(found, coef, rtol=1e-6)


def test_dependent_columns_share_their_weight():
    X, chosen, sizes = simulate(6, 300, 2)
    plain, wide = ChoiceSets(X, chosen, sizes), ChoiceSets(np.c_[X, X[:, 0], np.full(len(X), 0.1)], chosen, sizes)
    a, b = plain.fit()
    np.testing.assert_allclose(wide.fit(), [a / 2, b, a / 2, 0], atol=1e-4)
    np.testing.assert_allclose(wide.std_error(wide.fit()), [np.inf, plain.std_error([a, b])[1], np.inf, np.inf])


@settings(max_examples=150)
@given(
    arrays.arrays(
        st.one_of(arrays.floating_dtypes(), arrays.integer_dtypes(), arrays.scalar_dtypes()),
        st.tuples(st.just(12), st.integers(0, 6)),
    ),
    st.booleans(),
)
def test_any_array_is_fitted_or_refused(X, nonnegative):
    X = X[::-2]
    X.flags.writeable = False
    try:
        sets = ChoiceSets(X, np.array([1, 0, 0, 1, 0, 1], ">i2"), np.array([2, 3, 1], np.uint8))
    except ValueError as error:
        assert str(error).startswith("X must")
    else:
        with warnings.catch_warnings():  # a mark would lose to the module's own
            warnings.filterwarnings("ignore", "the conditional logit did not converge")
            best = sets.cross_validate(sets.grid()[::10], nonnegative=nonnegative)
        assert np.isfinite(best.coef).all() and np.isfinite(best.scores).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: ChoiceSets(X, [1, 0, 1, 0], [2, 3]), "sum to the 4 rows"),
        (lambda X: ChoiceSets(X, [1, 0, 1, 0], [5, -1]), "sizes must be finite, and from 1"),
        (lambda X: ChoiceSets(X, [1, 0, 1, 1], [2, 2]), "sums to 2 in set 1"),
        (lambda X: ChoiceSets(X, [1, 0, 1], [2, 2]), "chosen must have shape"),
        (lambda X: ChoiceSets(X, [1, 0, 1, 0], [2, 2], [0, 0]), "all zero"),
        (lambda X: ChoiceSets(X, [1, 0, 1, 0], [2, 2]).fit(-1), "alpha must"),
        (lambda X: ChoiceSets(X, [1, 0, 1, 0], [2, 2]).fit(start=[1]), "start must have shape"),
        (lambda X: ChoiceSets(X, [1, 0, 1, 0], [2, 2]).fit(penalty="l1"), "penalty must"),
        (lambda X: ChoiceSets(X, [1, 0, 0, 0], [4]).cross_validate([1]), "at least 2 choice sets"),
    ],
)
def test_refusals_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.eye(4))


@pytest.mark.parametrize("threads", [1, 2])
def test_a_signal_stops_a_long_fit(threads):
    sets = ChoiceSets(*simulate(7, 200, 200))
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    try:
        with pytest.raises(KeyboardInterrupt):
            sets.cross_validate(np.geomspace(1e-6, 1e3, 50_000), threads=threads)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def test_only_numpy_is_loaded():
    code = "import sys, regression.choice_fit; print({'scipy', 'sklearn', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
