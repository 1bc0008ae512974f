"""The conditional logit on plain arrays. Only NumPy is imported, so a learner can refit in its inner loop.

    sets = ChoiceSets(X, chosen, sizes)                # the rows of a set are adjacent; X is already directed
    weights = sets.fit(alpha=1.0, penalty="stew")      # or "ridge" or "none"; also nonnegative= and start=
    best = sets.cross_validate(alphas, scoring="error")   # .alpha, .coef, .scores

A fit minimizes the summed negative log-likelihood plus alpha times sum_{i<j} (b_i - b_j)^2 for "stew", or
sum(b^2) for "ridge". A vanishing ridge is always added, so that separable choices and dependent columns have one
finite answer, wherever the search starts.
"""

import copy
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from numbers import Integral
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from regression.errors import Refusal
from regression.solvers.kernels import Likelihood, kernel
from regression.solvers.penalty import partial_stew_matrix

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Penalty = Literal["stew", "ridge", "none"]
Scoring = Literal["error", "log_loss"]

MAX_PREDICTORS = 1000
MAX_MAGNITUDE = 1e50
VANISHING_RIDGE = 1e-10  # per squared typical size of a column's differences within a set
# The last Newton step moves no utility by more than this, and leaves an error of about its square.
FIT_TOLERANCE, FOLD_TOLERANCE = 1e-6, 5e-2


@dataclass(frozen=True)
class CrossValidation:
    alpha: float  # the best; of several that tie, the largest
    coef: Floats  # fitted to all the sets at that alpha
    scores: Floats  # for each alpha in the order given, the mean over the sets, each scored while held out


class ChoiceSets:
    """Choices to fit.

    X has one row for each alternative: the first `sizes[0]` rows are the first set, and so on. `chosen` is 1 in
    the chosen row and 0 elsewhere, or any shares that sum to 1 in each set. `weights` has one entry for each set.
    """

    def __init__(self, X: ArrayLike, chosen: ArrayLike, sizes: ArrayLike, weights: ArrayLike | None = None) -> None:
        X, counts = _numbers("X", X, 2), _numbers("sizes", sizes, 1, least=1)
        if not 1 <= X.shape[1] <= MAX_PREDICTORS:
            raise Refusal(f"X must have from 1 to {MAX_PREDICTORS} columns, not {X.shape[1]}")
        if not len(X) or counts.sum() != len(X) or (counts % 1).any():
            raise Refusal(f"sizes must be whole numbers, at least one, that sum to the {len(X)} rows of X")
        self.sizes = counts.astype(np.intp)
        self._starts = np.concatenate(([0], np.cumsum(self.sizes)), dtype=np.intp)
        first = self._starts[:-1]
        self._targets = _numbers("chosen", chosen, 1, least=0, length=len(X)).copy()
        totals = np.add.reduceat(self._targets, first)
        if (wrong := np.flatnonzero(abs(totals - 1) > 1e-6)).size:
            raise Refusal(f"chosen must sum to 1 in each set, but sums to {totals[wrong[0]]:g} in set {wrong[0]}")
        self._targets /= np.repeat(totals, self.sizes)
        weights = _numbers("weights", np.ones(len(first)) if weights is None else weights, 1, 0, len(first))
        self._unit = weights.mean()
        if self._unit < 1 / MAX_MAGNITUDE:
            raise Refusal("the weights of the sets are all zero")
        self._weights = weights / self._unit
        self._largest_first = np.argsort(-self.sizes, kind="stable")

        # Only differences within a set matter. Taking them first leaves exact zeros in a column that never varies.
        self._Z = Z = X - np.repeat(X[first], self.sizes, axis=0)
        Z -= np.repeat(np.add.reduceat(Z * self._targets[:, None], first), self.sizes, axis=0)
        reach = np.maximum(Z.max(axis=0), -Z.min(axis=0))
        varies = reach > 1 / MAX_MAGNITUDE
        # A geometric mean, which a few cells such as a price of 999999 cannot inflate.
        exponent = np.frexp(Z)[1].sum(axis=0) // np.maximum(np.count_nonzero(Z, axis=0), 1)
        typical = np.maximum(np.ldexp(1.0, exponent - 1), 1e-9 * reach)
        least = typical[varies].min() if varies.any() else 1.0
        self._ridge = VANISHING_RIDGE * np.where(varies, typical, least) ** 2
        self._reach = np.where(varies, reach, least)
        self._directed = self._penalized = np.ones(X.shape[1])

    def __len__(self) -> int:
        return len(self.sizes)

    def directed(self, directions: ArrayLike) -> "ChoiceSets":
        """The same choices, with each column multiplied by its +1 or -1."""
        signs = self._coef("directions", directions)
        if (abs(signs) != 1).any():
            raise Refusal("directions must be +1 or -1")
        sets = copy.copy(self)
        sets._Z = self._Z * signs if (signs < 0).any() else self._Z
        return sets

    def restricted(self, signs: ArrayLike) -> "ChoiceSets":
        """Like `directed`, but a column whose sign is 0 is left out. If all are 0, all stay as columns of zeros."""
        factors = self._coef("directions", signs)
        kept = np.flatnonzero(factors) if factors.any() else np.arange(len(factors))
        sets = copy.copy(self)
        if (factors != 1).any():
            sets._Z = np.ascontiguousarray(self._Z[:, kept] * factors[kept])
            sets._ridge, sets._reach = self._ridge[kept], self._reach[kept]
            sets._directed, sets._penalized = self._directed[kept], self._penalized[kept]
        return sets

    def loosened(self, undirected: NDArray[np.bool_], unpenalized: NDArray[np.bool_]) -> "ChoiceSets":
        """The same choices, where the columns in these masks may have weights of either sign.

        "stew" shrinks the `undirected` ones toward zero, and no penalty touches the `unpenalized` ones.
        """
        sets = copy.copy(self)
        sets._penalized = 1 - self._coef("unpenalized", unpenalized)
        sets._directed = (1 - self._coef("undirected", undirected)) * sets._penalized
        return sets

    def fit(
        self,
        alpha: float = 0.0,
        *,
        penalty: Penalty = "stew",
        nonnegative: bool = False,
        start: ArrayLike | None = None,
    ) -> Floats:
        """The weights at one alpha. A `start` near them saves time."""
        return self.path([alpha], penalty=penalty, nonnegative=nonnegative, start=start)[0]

    def path(
        self, alphas: ArrayLike, *, penalty: Penalty = "stew", nonnegative: bool = False, start: ArrayLike | None = None
    ) -> Floats:
        """The weights at each alpha, one row for each."""
        falling, position = _falling(alphas)
        return self._solve(self._likelihood(), falling, penalty, nonnegative, FIT_TOLERANCE, start)[position]

    def grid(self) -> Floats:
        """0 and 99 log-spaced alphas that, in any units, run from no effect to the penalty's limit."""
        curvature = np.diag(self._likelihood().derivatives(np.zeros(len(self._reach)))[1]) * self._unit
        curvature = curvature[curvature > 0] if curvature.any() else np.ones(1)
        ends = np.clip([1e-5 * curvature.min() / len(self), 1e3 * curvature.max()], 1 / MAX_MAGNITUDE, MAX_MAGNITUDE)
        return np.concatenate(([0.0], np.geomspace(ends[0], ends[1], 99)))

    def cross_validate(
        self,
        alphas: ArrayLike,
        *,
        penalty: Penalty = "stew",
        nonnegative: bool = False,
        folds: int | ArrayLike = 10,
        scoring: Scoring = "error",
        threads: int = 1,
        direct: Callable[[NDArray[np.bool_]], Floats] | None = None,
    ) -> CrossValidation:
        """Choose alpha by the held-out 0/1 "error" or "log_loss", and fit all the sets with it.

        With `folds=k`, set i is in fold i % k, so there are at most as many folds as sets. An array gives each
        set's fold instead. Rows that tie for the best rating share the credit for the choice.
        `direct` learns the columns' directions in each fold, from a mask of the sets that it may look at. A
        direction of 0 leaves a column out.
        """
        if scoring not in ("error", "log_loss"):
            raise Refusal(f'scoring must be "error" or "log_loss", not {scoring!r}')
        falling, position = _falling(alphas)
        if isinstance(folds, Integral):
            folds = np.arange(len(self)) % min(max(int(folds), 1), len(self))
        fold_of = _numbers("folds", folds, 1, length=len(self))
        if len(labels := np.unique(fold_of)) < 2:
            raise Refusal("cross-validation needs at least 2 choice sets and 2 folds")
        stop = bytearray(1)

        def score(label: float) -> Floats:
            held = fold_of == label
            sets = self if direct is None else self.restricted(direct(~held))
            training = sets._likelihood(~held, stop)
            coefs = sets._solve(training, falling, penalty, nonnegative, FOLD_TOLERANCE)
            return sets._likelihood(held, stop).scores(coefs, scoring == "error")

        with ThreadPoolExecutor(threads) as pool:
            try:
                by_fold = map(score, labels) if threads == 1 else pool.map(score, labels)
                scores = np.sum(list(by_fold), axis=0) / len(self)
            finally:
                stop[0] = 1  # Ctrl-C reaches only this thread
        alpha = float(falling[np.argmax(scores <= scores.min() + 1e-12)])
        signs = np.ones(len(self._reach)) if direct is None else direct(np.ones(len(self), bool))
        coef = unrestricted(self.restricted(signs).fit(alpha, penalty=penalty, nonnegative=nonnegative), signs)
        return CrossValidation(alpha, coef, scores[position])

    def log_likelihood(self, coef: ArrayLike) -> float:
        """The weighted sum over the sets of the log probability of the choice."""
        return float(-self._unit * self._likelihood().scores(self._coef("coef", coef)[None], False)[0])

    def std_error(
        self, coef: ArrayLike, alpha: float = 0.0, *, penalty: Penalty = "stew", nonnegative: bool = False
    ) -> Floats:
        """Standard errors of a fit, from the inverse of the objective's curvature.

        They are inf for weights that the data leave open (separable choices, dependent columns), and NaN for
        those that `nonnegative` holds at zero.
        """
        coef = self._coef("coef", coef)
        free = (coef > 0) | (self._directed == 0) if nonnegative else np.ones(len(coef), bool)
        curvature = self._likelihood().derivatives(coef)[1] + 2 * np.diag(self._ridge)
        curvature = (curvature + 2 * alpha / self._unit * self._penalty(penalty))[np.ix_(free, free)]
        scale = np.diag(curvature) ** -0.5
        values, vectors = np.linalg.eigh(curvature * np.outer(scale, scale))
        ridge_part = 2 * self._ridge[free] * scale**2 @ vectors**2
        flat = (values < 1e-14) | (ridge_part > 1e-3 * values)
        variance = vectors[:, ~flat] ** 2 @ (1 / values[~flat]) * scale**2 / self._unit
        errors = np.full(len(coef), np.nan)
        errors[free] = np.where((vectors[:, flat] ** 2).sum(axis=1) > 1e-6, np.inf, np.sqrt(variance))
        return errors

    def _coef(self, name: str, values: ArrayLike) -> Floats:
        return _numbers(name, values, 1, length=len(self._reach))

    def _penalty(self, penalty: Penalty) -> Floats:
        if penalty not in ("stew", "ridge", "none"):
            raise Refusal(f'penalty must be "stew", "ridge" or "none", not {penalty!r}')
        if penalty == "stew":
            return partial_stew_matrix(self._directed, self._penalized)
        return np.diag(self._penalized * (penalty == "ridge"))

    def _likelihood(self, keep: NDArray[np.bool_] | None = None, stop: bytearray | None = None) -> Likelihood:
        members = self._largest_first if keep is None else self._largest_first[keep[self._largest_first]]
        return kernel.Likelihood(self._Z, self._targets, self._starts, self._weights, members, stop or bytearray(1))

    def _solve(
        self,
        likelihood: Likelihood,
        falling: Floats,
        penalty: Penalty,
        nonnegative: bool,
        tolerance: float,
        start: ArrayLike | None = None,
    ) -> Floats:
        anchor = int((self._reach * self._directed).argmax()) if penalty == "stew" and self._directed.any() else -1
        solver = kernel.Newton(
            likelihood, self._penalty(penalty), self._ridge, self._reach, self._directed, anchor, nonnegative, tolerance
        )
        start = np.zeros(len(self._reach)) if start is None else self._coef("start", start)
        coefs, converged = solver.path(falling / self._unit, start)
        if not converged:
            warnings.warn("the conditional logit did not converge: rescale the columns", RuntimeWarning, stacklevel=3)
        return coefs


def unrestricted(weights: Floats, signs: Floats) -> Floats:
    """The weights (..., p) of all the columns as given, from those fitted to `ChoiceSets.restricted(signs)`."""
    coef = np.zeros((*weights.shape[:-1], len(signs)))
    if signs.any():
        coef[..., signs != 0] = weights * signs[signs != 0]
    return coef


def _falling(alphas: ArrayLike) -> tuple[Floats, Indices]:
    """The distinct alphas from the largest down, and the place there of each one given."""
    negated, position = np.unique(-_numbers("alpha", alphas, 1, least=0), return_inverse=True)
    if not len(negated):
        raise Refusal("give at least one alpha")
    return -negated, position


def _numbers(
    name: str, values: ArrayLike, ndim: int, least: float = -MAX_MAGNITUDE, length: int | None = None
) -> Floats:
    """`values` as the aligned, contiguous and finite doubles that the kernel takes on trust."""
    try:
        array = np.asarray(values).astype(np.float64, casting="same_kind", copy=False)
    except (TypeError, ValueError) as error:
        raise Refusal(f"{name} must hold real numbers: {error}") from error
    if array.ndim != ndim or length not in (None, len(array)):
        expected = f"{ndim} dimension(s)" if length is None else f"shape ({length},)"
        raise Refusal(f"{name} must have {expected}, but has shape {array.shape}")
    if array.size and not least <= array.min() <= array.max() <= MAX_MAGNITUDE:
        raise Refusal(f"{name} must be finite, and from {least:g} to {MAX_MAGNITUDE:g}")
    return np.require(array, requirements=["C", "A"])
