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
TRACE = 1e-25  # of a column's reach. A smaller difference comes from a share of next to nothing, and counts as 0
# The last Newton step moves no utility by more than this, and leaves an error of about its square.
FIT_TOLERANCE, FOLD_TOLERANCE = 1e-6, 5e-2


@dataclass(frozen=True)
class CrossValidation:
    """The result of `ChoiceSets.cross_validate`.

    Attributes:
        alpha: The best penalty; of several that tie, the largest.
        coef: The weights fitted to all the sets at that penalty.
        scores: For each penalty in the order given, the mean over the sets, each scored while held out.
    """

    alpha: float
    coef: Floats
    scores: Floats


class ChoiceSets:
    """Choices to fit a conditional logit to, on plain arrays and without scikit-learn.

    Args:
        X: A row for each alternative, with columns that are already directed. The first `sizes[0]` rows are the first
            set, and so on.
        chosen: 1 in the chosen row and 0 elsewhere, or any shares that sum to 1 in each set.
        sizes: The number of alternatives in each set.
        weights: How many times each set counts; once by default.

    Attributes:
        sizes: The number of alternatives in each set.

    Examples:
        >>> sets = ChoiceSets([[1.0], [0.0]] * 4, chosen=[1, 0, 1, 0, 1, 0, 0, 1], sizes=[2] * 4)
        >>> sets.fit().round(3)  # the first is chosen 3 times in 4, and log 3 = 1.099
        array([1.099])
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
        counted = np.abs(Z) > TRACE * reach
        exponent = (np.frexp(Z)[1] * counted).sum(axis=0) // np.maximum(counted.sum(axis=0), 1)
        typical = np.maximum(np.ldexp(1.0, exponent - 1), 1e-9 * reach)
        least = typical[varies].min() if varies.any() else 1.0
        self._ridge = VANISHING_RIDGE * np.where(varies, typical, least) ** 2
        self._reach = np.where(varies, reach, least)
        self._directed = self._penalized = np.ones(X.shape[1])

    def __len__(self) -> int:
        return len(self.sizes)

    def directed(self, directions: ArrayLike) -> "ChoiceSets":
        """Multiply each column by its direction.

        Args:
            directions: +1 or -1 for each column.

        Returns:
            The same choices, with those columns.
        """
        signs = self._coef("directions", directions)
        if (abs(signs) != 1).any():
            raise Refusal("directions must be +1 or -1")
        sets = copy.copy(self)
        sets._Z = self._Z * signs if (signs < 0).any() else self._Z
        return sets

    def restricted(self, signs: ArrayLike) -> "ChoiceSets":
        """Like `directed`, but leave some columns out.

        Args:
            signs: +1 or -1 for each column, or 0 to leave it out. If all are 0, all stay as columns of zeros.

        Returns:
            The same choices, with those columns.
        """
        factors = self._coef("directions", signs)
        kept = np.flatnonzero(factors) if factors.any() else np.arange(len(factors))
        sets = copy.copy(self)
        if (factors != 1).any():
            sets._Z = np.ascontiguousarray(self._Z[:, kept] * factors[kept])
            sets._ridge, sets._reach = self._ridge[kept], self._reach[kept]
            sets._directed, sets._penalized = self._directed[kept], self._penalized[kept]
        return sets

    def loosened(self, undirected: NDArray[np.bool_], unpenalized: NDArray[np.bool_]) -> "ChoiceSets":
        """Let some columns have weights of either sign.

        Args:
            undirected: A mask of the columns that `"stew"` is to shrink toward zero.
            unpenalized: A mask of the columns that no penalty is to touch.

        Returns:
            The same choices, with those roles.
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
        """Minimize the summed negative log-likelihood plus `alpha` times the penalty.

        Args:
            alpha: The strength of the penalty.
            penalty: `"stew"` for the sum over pairs of `(b_i - b_j)^2`, `"ridge"` for the sum of `b_i^2`, or `"none"`.
            nonnegative: Whether each weight must be zero or follow its direction.
            start: Weights to start from. Some near the answer save time.

        Returns:
            The weight of each column.
        """
        return self.path([alpha], penalty=penalty, nonnegative=nonnegative, start=start)[0]

    def path(
        self, alphas: ArrayLike, *, penalty: Penalty = "stew", nonnegative: bool = False, start: ArrayLike | None = None
    ) -> Floats:
        """Fit at many penalties, each starting from the last.

        Args:
            alphas: The strengths of the penalty, in any order.
            penalty: As for `fit`.
            nonnegative: As for `fit`.
            start: Weights to start from, at the largest alpha.

        Returns:
            The weights, of shape (alphas, columns).
        """
        falling, position = _falling(alphas)
        return self._solve(self._likelihood(), falling, penalty, nonnegative, FIT_TOLERANCE, start)[position]

    def grid(self) -> Floats:
        """Suggest penalties that, in any units, run from no effect to the penalty's limit.

        Returns:
            0 and 99 log-spaced alphas.
        """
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
        """Choose alpha by the score on held-out sets, and fit all the sets with it.

        Args:
            alphas: The strengths of the penalty to try.
            penalty: As for `fit`.
            nonnegative: As for `fit`.
            folds: Each set's fold, or a number k, which puts set i in fold `i % k`.
            scoring: `"log_loss"`, or `"error"` for the share of choices missed. Rows that tie for the best rating
                share the credit for the choice.
            threads: Threads for the folds.
            direct: Learns the columns' directions in each fold, from a mask of the sets that it may look at. A
                direction of 0 leaves a column out.

        Returns:
            The best alpha, its weights, and the score of every alpha.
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
        """Measure how well some weights explain the choices.

        Args:
            coef: The weight of each column.

        Returns:
            The weighted sum over the sets of the log probability of the choice.
        """
        return float(-self._unit * self._likelihood().scores(self._coef("coef", coef)[None], False)[0])

    def std_error(
        self, coef: ArrayLike, alpha: float = 0.0, *, penalty: Penalty = "stew", nonnegative: bool = False
    ) -> Floats:
        """Give the standard errors of a fit, from the inverse of the objective's curvature.

        Args:
            coef: The fitted weights.
            alpha: As given to `fit`.
            penalty: As given to `fit`.
            nonnegative: As given to `fit`.

        Returns:
            One for each weight. It is inf where the data leave the weight open (separable choices, dependent columns),
                and NaN where `nonnegative` holds it at zero.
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
