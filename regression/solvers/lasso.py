"""Paths of the lasso, the elastic net and the non-negative lasso, by scikit-learn's coordinate descent.

The objective is glmnet's: |y - Xw|^2 / 2n + alpha (mixing |w|_1 + (1 - mixing) |w|^2 / 2).
"""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import enet_path

# The solver behind `enet_path`, whose own checks cost several times as much as solving a small problem.
from sklearn.linear_model._cd_fast import enet_coordinate_descent_gram

from regression.solvers.least_squares import Array, Rows, Signs, StackedProblems
from regression.solvers.tuning import Folds, grid_below


class NetPenalty(NamedTuple):
    """One member of the family. If `nonnegative`, each weight is zero or follows its direction."""

    mixing: float = 1.0
    nonnegative: bool = False
    directions: Signs = None


def lasso_paths(
    problems: StackedProblems, alphas: Array | None, nets: Sequence[NetPenalty], tolerance: float = 1e-4
) -> tuple[Array, Array]:
    """The grids (M, L) and weights (K, M, L, p) of M nets. `tolerance` is the duality gap, relative to y'y."""
    flips = np.stack(
        [problems.directions(net.directions) if net.nonnegative else problems.scale != 0 for net in nets], 1
    )
    flips = flips.astype(np.float64)
    xy = flips * (problems.xy / problems.count[:, None])[:, None]
    if alphas is None:
        pulls = [
            (row if net.nonnegative else abs(row)).max() / net.mixing for net, row in zip(nets, xy[0], strict=True)
        ]
        alphas = np.array([grid_below(top, problems) for top in pulls])
    descend = _descend_on_rows if problems.wide else _descend_on_moments
    with warnings.catch_warnings():
        # Nearly unpenalized fits to fewer rows than columns converge slowly. Cross-validation judges them as they are.
        warnings.simplefilter("ignore", ConvergenceWarning)
        weights = descend(problems, alphas, nets, flips, xy, tolerance)
    weights *= flips[:, :, None]
    return alphas, weights


def lasso_directions(X: Array, y: Array, groups: Rows | None = None) -> Array:
    """The signs of a cross-validated lasso's weights, and of the correlation where it gives no weight."""
    signs = StackedProblems.of_rows(X, y, standardize=True, fit_intercept=True).signs[0]
    if len(y) < 2 or (groups is not None and groups.min() == groups.max()):
        return signs
    coef = Folds(X, y, groups=groups).tune(partial(lasso_paths, nets=[NetPenalty()])).part(0).chosen.coef
    return np.where(coef == 0, signs, np.sign(coef))


def _max_sweeps(tolerance: float) -> int:
    return round(min(10 / tolerance**0.5, 1e6))


def _descend_on_rows(
    problems: StackedProblems, alphas: Array, nets: Sequence[NetPenalty], flips: Array, xy: Array, tolerance: float
) -> Array:
    weights = np.empty((1, *alphas.shape, xy.shape[-1]))
    for m, net in enumerate(nets):
        weights[0, m, ::-1] = enet_path(
            np.multiply(problems.matrix[0, :, :-1], flips[0, m], order="F"),
            problems.matrix[0, :, -1].copy(),
            l1_ratio=net.mixing,
            alphas=alphas[m],
            positive=net.nonnegative,
            precompute=False,
            check_input=False,
            tol=tolerance,
            max_iter=_max_sweeps(tolerance),
        )[1].T
    return weights


class _NoShuffle:
    """The solver draws a seed even when it takes coordinates in order, and a real generator is slow to give one."""

    def randint(self, low: int, high: int) -> int:
        return 1


def _descend_on_moments(
    problems: StackedProblems, alphas: Array, nets: Sequence[NetPenalty], flips: Array, xy: Array, tolerance: float
) -> Array:
    """Walk down all K x M paths together.

    A path is nearly straight between the penalties at which a weight enters or leaves. So each step continues the
    last, and the solver is called only where the result fails glmnet's test of convergence.
    """
    K, M, p = xy.shape
    grams = (problems.matrix / problems.count[:, None, None])[:, None] * flips[..., None] * flips[:, :, None]
    grams, xy = grams.reshape(-1, p, p), xy.reshape(-1, p)
    spreads = np.sqrt(np.abs(problems.yy) / problems.count).repeat(M)[:, None]  # the solver needs only y'y
    mixing = np.tile([net.mixing for net in nets], K)
    positive = [net.nonnegative for net in nets] * K
    falling = np.tile(alphas[:, ::-1].T, K)
    l1, l2 = falling * mixing, falling * (1 - mixing)
    gaps = np.diff(falling, axis=0, prepend=np.inf)
    strides = np.divide(gaps[1:], gaps[:-1], out=np.zeros_like(gaps[1:]), where=gaps[:-1] != 0)
    lowest = np.where(positive, -np.inf, -l1)
    diagonal = grams.diagonal(axis1=1, axis2=2).copy()
    allowed = 1e-3 * tolerance * spreads**2 * diagonal

    path = np.zeros((len(falling), K * M, p))
    w = np.zeros((K * M, p))
    arguments = list(zip(w, grams, xy, spreads, positive, strict=True))
    solver, sweeps, order = enet_coordinate_descent_gram["double"], _max_sweeps(tolerance), _NoShuffle()
    for step in range(len(falling)):
        if step >= 2:
            ahead = w + strides[step - 1, :, None] * (w - path[step - 2])
            np.multiply(ahead, ahead * w > 0, out=w)
        pull = xy - (grams @ w[:, :, None])[:, :, 0] + diagonal * w
        pull -= np.maximum(np.minimum(pull, l1[step, :, None]), lowest[step, :, None])
        unsettled = (pull - (diagonal + l2[step, :, None]) * w) ** 2 > allowed
        for i in unsettled.any(axis=1).nonzero()[0].tolist():
            weights, gram, products, spread, sign = arguments[i]
            solver(weights, l1[step, i], l2[step, i], gram, products, spread, sweeps, tolerance, order, 0, sign, 0)
        path[step] = w
    return np.ascontiguousarray(path[::-1].reshape(-1, K, M, p).transpose(1, 2, 0, 3))
