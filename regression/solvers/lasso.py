"""Paths of the lasso, the elastic net and the non-negative lasso, by coordinate descent.

The objective is glmnet's: |y - Xw|^2 / 2n + alpha (mixing |w|_1 + (1 - mixing) |w|^2 / 2).
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from regression.solvers.kernels import kernel
from regression.solvers.least_squares import Array, Rows, Signs, StackedProblems
from regression.solvers.tuning import Folds, grid_below

MIXINGS = (0.25, 0.5, 0.75)  # of the elastic net, between ridge's 0 and the lasso's 1


@dataclass(frozen=True, eq=False)
class NetPenalty:
    """One member of the family. If `nonnegative`, each weight of known direction is zero or follows it."""

    mixing: float = 1.0
    nonnegative: bool = False
    directions: Signs = None

    def signs(self, problems: StackedProblems) -> Array:
        """(K, p) the sign that each weight is held to, or 0 where it is free."""
        return problems.directions(self.directions) if self.nonnegative else np.zeros_like(problems.xy)

    def grid(self, problems: StackedProblems) -> Array:
        """It ends where the first problem's last weight leaves: at alpha = max_j |x_j'y| / (n mixing)."""
        pulls = problems.xy[0] / problems.count[0]
        signs = self.signs(problems)[0]
        usable = np.where(signs == 0, np.abs(pulls), pulls * signs)
        return grid_below(usable.max() / self.mixing, problems)


LASSO = NetPenalty()
ELASTIC_NETS = tuple(NetPenalty(mixing) for mixing in MIXINGS)


def lasso_paths(
    problems: StackedProblems, alphas: Array | None, nets: Sequence[NetPenalty], tolerance: float = 1e-4
) -> tuple[Array, Array]:
    """The grids (M, L) and weights (K, M, L, p) of M nets. `tolerance` is the duality gap, relative to y'y."""
    if alphas is None:
        alphas = np.array([net.grid(problems) for net in nets])
    descend = _descend_on_rows if problems.wide else _descend_on_moments
    return alphas, descend(problems, alphas, nets, tolerance)


def lasso_directions(X: Array, y: Array, groups: Rows | None = None, weights: Array | None = None) -> Array:
    """The signs of a cross-validated lasso's weights, and of the correlation where it gives no weight."""
    signs = StackedProblems.of_rows(X, y, standardize=True, fit_intercept=True, weights=weights).signs[0]
    if len(y) < 2 or (groups is not None and groups.min() == groups.max()):
        return signs
    coef = Folds(X, y, groups=groups, weights=weights).tune(partial(lasso_paths, nets=[LASSO])).part(0).chosen.coef
    return np.where(coef == 0, signs, np.sign(coef))


def _max_sweeps(tolerance: float) -> int:
    return round(min(10 / tolerance**0.5, 1e6))


def _descend_on_moments(
    problems: StackedProblems, alphas: Array, nets: Sequence[NetPenalty], tolerance: float
) -> Array:
    """By our own solver: scikit-learn's path spends longer between two penalties than a small problem takes."""
    alphas = np.ascontiguousarray(alphas, np.float64)
    signs = [np.ascontiguousarray(net.signs(problems), np.float64) for net in nets]
    weights = np.empty((len(problems.count), *alphas.shape, problems.xy.shape[1]))
    for k, n in enumerate(problems.count):
        gram, xy, yy = np.ascontiguousarray(problems.matrix[k] / n), problems.xy[k] / n, abs(problems.yy[k]) / n
        solver = kernel.CoordinateDescent(gram, xy, yy, tolerance, _max_sweeps(tolerance))
        for m, net in enumerate(nets):
            solver.path(alphas[m], net.mixing, signs[m][k], weights[k, m])
    return weights


def _descend_on_rows(problems: StackedProblems, alphas: Array, nets: Sequence[NetPenalty], tolerance: float) -> Array:
    """By scikit-learn's solver, which can only hold weights above zero. So columns are flipped, and weights back.

    Where only some are held, a free column comes twice, once with each sign.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import enet_path

    X, y = problems.matrix[0, :, :-1], problems.matrix[0, :, -1].copy()
    weights = np.empty((1, *alphas.shape, X.shape[1]))
    mean_weight = problems.count[0] / len(y)  # it divides the squares by the rows, and not by their weight
    for m, net in enumerate(nets):
        signs = net.signs(problems)[0]
        flips = np.where(signs < 0, -1.0, 1.0)
        twice = np.flatnonzero((signs == 0) & (problems.scale[0] != 0) & net.nonnegative)
        columns = np.empty((len(y), len(flips) + len(twice)), order="F")
        np.multiply(X, flips, out=columns[:, : len(flips)])
        columns[:, len(flips) :] = -X[:, twice]
        with warnings.catch_warnings():
            # Nearly unpenalized fits converge slowly. Cross-validation judges them as they are.
            warnings.simplefilter("ignore", ConvergenceWarning)
            _, falling, _ = enet_path(
                columns,
                y,
                l1_ratio=net.mixing,
                alphas=alphas[m] * mean_weight,
                positive=net.nonnegative,
                precompute=False,
                check_input=False,
                tol=tolerance,
                max_iter=_max_sweeps(tolerance),
            )
        rising = falling.T[::-1]
        weights[0, m] = rising[:, : len(flips)] * flips
        weights[0, m][:, twice] -= rising[:, len(flips) :]
    return weights
